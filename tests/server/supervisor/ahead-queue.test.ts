import { expect, test } from "bun:test";
import { DEFAULT_SAMPLING } from "../../../src/common/inference/generation.ts";
import { Metrics } from "../../../src/common/inference/metrics.ts";
import { Supervisor } from "../../../src/server/supervisor/supervisor.ts";
import { until } from "../../support/until.ts";
import { launcherOn } from "./double.ts";

const { signal } = new AbortController();
const generation = (token: number, more = {}) => ({
  prompt: { tokens: [token, token], images: [] },
  sampling: DEFAULT_SAMPLING,
  maxTokens: 1,
  cachePrompt: true,
  ...more,
});
const work = (token: number) => ({ pauseMs: () => 0, plan: async () => generation(token, { ahead: {} }) });

/** A supervisor whose worker has been given work ahead on the token 7. */
async function working() {
  const { launcher, workers } = launcherOn(["cpu"], { eraseCache: () => 0 });
  const metrics = new Metrics();
  const supervisor = new Supervisor(launcher, await launcher.start(signal), metrics);
  const submitted = (worker = workers[0]) => worker.submitted.map(({ generation }) => generation.prompt.tokens[0]);
  const dropped = new AbortController();
  supervisor.computeAhead(work(7), dropped.signal);
  await until(() => submitted().length === 1);
  return { supervisor, workers, metrics, submitted, dropped, [Symbol.asyncDispose]: () => supervisor.stop() };
}

test("work ahead is cancelled before a request is submitted, goes on afterwards, and counts as no request", async () => {
  await using rig = await working();
  const [worker] = rig.workers;
  await rig.supervisor.generate(generation(1), signal);
  expect(worker.cancelled).toEqual([worker.submitted[0].id]);
  expect(rig.submitted()).toEqual([7, 1]);

  worker.give(3, true);
  await until(() => rig.submitted().length === 3);
  expect(rig.submitted()).toEqual([7, 1, 7]);
  worker.give(3, true);
  expect((await rig.metrics.promptTokens.get()).values[0].value).toBe(2);
});

test("it gives way as soon as a request holds a place, before that has been rendered", async () => {
  await using rig = await working();
  using _place = rig.supervisor.reserve(1);
  expect(rig.workers[0].cancelled).toHaveLength(1);
});

test.each(["dropped", "erased", "crashed"])("work that is %s is not taken up again", async (end) => {
  await using rig = await working();
  if (end === "dropped") rig.dropped.abort();
  if (end === "erased") await rig.supervisor.eraseCache("all");
  if (end === "crashed") await rig.workers[0].kill("a crash");
  await until(() => rig.workers.length === (end === "crashed" ? 2 : 1) && rig.supervisor.health().status === "ok");

  // Older work would run once this has.
  const worker = rig.workers.at(-1);
  rig.supervisor.computeAhead(work(8), signal);
  await until(() => rig.submitted(worker).includes(8));
  worker.give(3, true);
  await Bun.sleep(20);
  expect(rig.workers.flatMap(rig.submitted)).toEqual([7, 8]);
});
