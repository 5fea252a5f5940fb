import { afterEach, beforeEach, describe, expect, jest, spyOn, test } from "bun:test";
import { DEFAULT_SAMPLING } from "../../../src/common/inference/generation.ts";
import { Metrics } from "../../../src/common/inference/metrics.ts";
import { TokenFlag } from "../../../src/common/inference/vocabulary.ts";
import type { LoadSpec } from "../../../src/common/protocol/load.ts";
import { log } from "../../../src/common/support/log.ts";
import { Supervisor } from "../../../src/server/supervisor/supervisor.ts";
import { until } from "../../support/until.ts";
import { launcherOn, loadedOn, NEVER, type WorkerDouble } from "./double.ts";

beforeEach(() => {
  for (const level of ["info", "warn", "error"] as const) spyOn(log, level).mockImplementation(() => {});
});
afterEach(() => jest.restoreAllMocks());

async function supervise(handlers?, given?, limits?) {
  const { launcher, workers } = launcherOn(["cpu"], handlers, given, limits);
  const supervisor = new Supervisor(launcher, await launcher.start(), new Metrics());

  /** Resolves once the request is queued. `reply` is its tokens, or the error that ended it. */
  async function ask(signal = new AbortController().signal) {
    const prompt = { tokens: [1, 2], images: [] };
    const generation = { prompt, sampling: DEFAULT_SAMPLING, maxTokens: 10, cachePrompt: true };
    const reply = Array.fromAsync(await supervisor.generate(generation, signal)).then(
      (batches) => batches.flat().map(({ token }) => token),
      (error) => error,
    );
    return { reply, id: (await until(() => workers[workers.length - 1].submitted.at(-1))).id };
  }
  return { supervisor, workers, ask, [Symbol.asyncDispose]: () => supervisor.stop() };
}

test("a request resumes in the next worker, with its tokens and its seed", async () => {
  await using rig = await supervise();
  const { reply } = await rig.ask();
  rig.workers[0].give(5);
  await rig.workers[0].kill("a test");
  const resumed = await until(() => rig.workers[1]?.submitted[0]);
  expect(resumed.generated).toEqual([5]);
  expect(resumed.generation.sampling.seed).toBe(rig.workers[0].submitted[0].generation.sampling.seed ?? -1);
  rig.workers[1].give(6, true);
  expect(await reply).toEqual([5, 6]);
});

describe("in a divided context", () => {
  /** A share has room for the prompt of `ask` and two tokens. Token 9 ends a reply. */
  function load(spec: LoadSpec) {
    const loaded = loadedOn(spec);
    loaded.vocabulary.flags[9] = TokenFlag.end;
    return { ...loaded, plan: { ...loaded.plan, joinAbove: spec.limits?.onePool ? undefined : 4 } };
  }
  const divided = (flush = () => {}) => supervise({ load, flush });

  test("a pool as large as the whole context sets no limit of its own", async () => {
    await using rig = await supervise({ load }, { contextSize: 4 });
    const { reply } = await rig.ask();
    rig.workers[0].give(5);
    rig.workers[0].give(6, true);
    expect([await reply, rig.workers.length]).toEqual([[5, 6], 1]);
  });

  test("a reply that ends with its share leaves the pools as they are", async () => {
    await using rig = await divided();
    const { reply } = await rig.ask();
    rig.workers[0].give(5);
    rig.workers[0].give(9, true);
    expect(await reply).toEqual([5, 9]);
    expect(rig.workers).toHaveLength(1);
  });

  test("one that outgrows it goes on in a worker with one pool, and so do the others", async () => {
    const flush = jest.fn();
    await using rig = await divided(flush);
    const other = await rig.ask();
    const { reply, id } = await rig.ask();
    rig.workers[0].give(5);
    rig.workers[0].give(6, true);
    await until(() => {
      expect(rig.supervisor.health()).toEqual({ status: "ok" });
      return rig.workers[1]?.submitted[1];
    });
    expect(flush).toHaveBeenCalledTimes(1);
    expect(
      rig.workers[1].submitted.map(({ id, generation, generated }) => [id, generation.maxTokens, generated.length]),
    ).toEqual([
      [other.id, 10, 0],
      [id, 10, 2],
    ]);
    rig.workers[1].give(9, true);
    expect(await reply).toEqual([5, 6, 9]);
  });

  test("a worker that cannot save its prompts is replaced all the same", async () => {
    await using rig = await divided(() => Promise.reject(new Error("out of memory")));
    const { reply } = await rig.ask();
    rig.workers[0].give(5);
    rig.workers[0].give(6, true);
    expect(await until(() => rig.workers[1]?.submitted[0])).toMatchObject({ generation: { maxTokens: 10 } });
    rig.workers[1].give(7, true);
    expect(await reply).toEqual([5, 6, 7]);
  });
});

test("the queue counts the slots that the worker has, and not those that were asked for", async () => {
  await using rig = await supervise(undefined, { parallel: 4, maxQueue: 1 }, { oneSequence: true });
  rig.supervisor.reserve(2);
  expect(() => rig.supervisor.reserve(1)).toThrow("already waiting");
});

test("the queue takes a request of any size while it has room, and none after that", async () => {
  await using rig = await supervise(undefined, { parallel: 2, maxQueue: 8 });
  const many = rig.supervisor.reserve(16);
  expect(() => rig.supervisor.reserve(1)).toThrow("8 requests are already waiting");
  many[Symbol.dispose]();
  for (let count = 0; count < 10; count++) rig.supervisor.reserve(1);
  expect(() => rig.supervisor.reserve(1)).toThrow("--max-queue");
});

test("a client that leaves cancels its request in the worker", async () => {
  await using rig = await supervise();
  const client = new AbortController();
  const { id } = await rig.ask(client.signal);
  client.abort();
  expect(rig.workers[0].cancelled).toEqual([id]);
});

test("a text that ends two workers fails, and one that was caught with it is answered", async () => {
  await using rig = await supervise({
    async tokenize({ parts: [{ text }] }: { parts: { text: string }[] }, worker: WorkerDouble) {
      if (text === "poison") void worker.kill("a test");
      await Bun.sleep(1);
      return { tokens: [text.length] };
    },
  });
  const tokenize = (text: string) => rig.supervisor.tokenize([{ kind: "text", text, special: false }], false);
  expect(await Promise.allSettled([tokenize("poison"), tokenize("fine")])).toMatchObject([
    { reason: { message: "this request ended the worker twice: a test" } },
    { value: { tokens: [4] } },
  ]);
});

test("a model that cannot be loaded again fails its requests, and serves once it can", async () => {
  let broken = false;
  await using rig = await supervise({
    load(spec: LoadSpec) {
      if (broken) throw new Error("the file has gone");
      return loadedOn(spec);
    },
  });
  const { reply } = await rig.ask();
  broken = true;
  await rig.workers[0].kill("a test");
  expect(await reply).toMatchObject({ failure: "unavailable", message: expect.stringContaining("the file has gone") });
  expect(rig.supervisor.health().status).toBe("failed");
  broken = false;
  await until(() => rig.supervisor.health().status === "ok");
});

test("stopping ends open requests, lets the worker save, and starts no other", async () => {
  const flush = jest.fn();
  const rig = await supervise({ flush });
  const { reply } = await rig.ask();
  await rig.supervisor.stop();
  expect(await reply).toMatchObject({ failure: "unavailable" });
  expect(flush).toHaveBeenCalledTimes(1);
  expect(rig.workers.map(({ ending }) => ending?.cause)).toEqual(["it was stopped"]);
});

describe("with a watchdog of 10 s", () => {
  const watched = { watchdogSeconds: 10 };
  afterEach(() => jest.useRealTimers());

  /** The first worker, and a way to let seconds pass with a step in each, which says whether it is still there. */
  async function watch(handlers?: Parameters<typeof launcherOn>[1]) {
    jest.useFakeTimers();
    const rig = await supervise(handlers, watched);
    const [worker] = rig.workers;
    async function survives(seconds: number, eachSecond = () => {}) {
      for (let second = 0; second < seconds && !worker.ending; second++) {
        eachSecond();
        jest.advanceTimersByTime(1000);
        for (let turn = 0; turn < 10; turn++) await Promise.resolve();
      }
      return worker.ending === undefined;
    }
    await survives(1);
    return { ...rig, worker, survives };
  }

  test("a worker whose steps stop is replaced", async () => {
    await using rig = await watch();
    await rig.ask();
    expect(await rig.survives(60, () => rig.worker.step())).toBeTrue();
    expect(await rig.survives(12)).toBeFalse();
    expect(rig.worker.ending?.cause).toBe("it made no progress for 10 s");
  });

  test("an idle worker stays, unless it hangs in work of its own", async () => {
    let hung = false;
    await using rig = await watch({ slots: () => (hung ? NEVER : []) });
    expect(await rig.survives(60)).toBeTrue();
    hung = true;
    expect(await rig.survives(22)).toBeFalse();
  });

  test("a hung image encoder is noticed although steps go on", async () => {
    await using rig = await watch();
    const { id } = await rig.ask();
    const tile = (placed: boolean) => () => rig.worker.step({ tile: { id, placed } });
    expect([await rig.survives(25, tile(false)), await rig.survives(1, tile(true))]).toEqual([true, true]);
    expect([await rig.survives(25, tile(false)), await rig.survives(7, tile(false))]).toEqual([true, false]);
  });

  test("a hung image encoder is noticed although each client gives up first", async () => {
    await using rig = await watch();
    const outcomes: boolean[] = [];
    for (let attempt = 0; attempt < 2; attempt++) {
      const client = new AbortController();
      const { id } = await rig.ask(client.signal);
      await rig.survives(20, () => rig.worker.step({ tile: { id, placed: false } }));
      client.abort();
      outcomes.push(await rig.survives(60));
    }
    expect(outcomes).toEqual([true, false]);
  });
});
