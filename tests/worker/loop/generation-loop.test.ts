import { afterEach, expect, jest, test } from "bun:test";
import type { FromWorker } from "../../../src/common/protocol/worker.ts";
import { GenerationLoop, type GenerationParts } from "../../../src/worker/loop/generation-loop.ts";
import { Outbox } from "../../../src/worker/loop/outbox.ts";
import { Scheduler } from "../../../src/worker/scheduler/scheduler.ts";
import type { StepPlan } from "../../../src/worker/scheduler/types.ts";
import { LIMITS, range, request } from "../scheduler/double.ts";

afterEach(() => jest.restoreAllMocks());

/**
 * Runs a request of 12 tokens on a test double of an executor, whose steps take `stepMs` of a clock that only it moves.
 * Gives the count of tokens in each parcel, and how many were being held back as each step began.
 */
async function run(stepMs: number, afterStep: (step: number, scheduler: Scheduler) => void = () => {}) {
  const [parcels, heldBack] = [[] as number[], [] as number[]];
  const announced: [stepsBefore: number, FromWorker][] = [];
  const scheduler = new Scheduler(LIMITS);
  const done = Promise.withResolvers<void>();
  let [clock, unsent] = [0, 0];
  jest.spyOn(performance, "now").mockImplementation(() => clock);

  const outbox = new Outbox((parcel: FromWorker[]) => {
    if (parcel.every(({ type }) => type === "running")) return void announced.push([heldBack.length, parcel[0]]);
    const tokens = parcel.flatMap((message) => (message.type === "step" ? message.outputs : [])).length;
    parcels.push(tokens);
    unsent -= tokens;
    if (scheduler.load.running === 0) done.resolve();
  });
  const executor = {
    run({ chunks }: StepPlan) {
      heldBack.push(unsent);
      clock += stepMs;
      unsent += chunks.filter(({ samples }) => samples).length;
      afterStep(heldBack.length, scheduler);
      return { transferred: false, picked: chunks.map(({ samples }) => (samples ? [{ token: 1 }] : [])) };
    },
  };
  const doubles = { executor, requests: { remove() {}, generationOf: () => ({}) }, vocabulary: { isEnd: () => false } };
  const parts = {
    ...doubles,
    scheduler,
    outbox,
    observers: [],
    idle: { advance: () => Infinity },
    parallel: LIMITS.parallel,
  };
  scheduler.add(request(0, range(10), 12));
  await Promise.race([done.promise, new GenerationLoop(parts as unknown as GenerationParts).run()]);
  return { parcels, heldBack, announced };
}

test("quick steps share a parcel, but the first and the last token go at once", async () => {
  expect((await run(2)).parcels).toEqual([1, 4, 4, 3]);
});

test("a slow step's token goes at once", async () => {
  expect((await run(5)).parcels).toEqual(Array(12).fill(1));
});

test("no token is held back while a prompt is computed", async () => {
  const { heldBack } = await run(2, (step, scheduler) => {
    if (step === 3) scheduler.add(request(1, range(60, 100), 1));
  });
  expect(heldBack.slice(0, 7)).toEqual([0, 0, 1, 0, 0, 0, 1]);
});

test("the front hears which requests run before their step, and only when that changes", async () => {
  const { announced } = await run(5, (step, scheduler) => {
    if (step === 3) scheduler.add(request(1, range(5, 100), 2));
  });
  expect(announced).toEqual([
    [0, { type: "running", ids: [0] }],
    [3, { type: "running", ids: [0, 1] }],
    [5, { type: "running", ids: [0] }],
  ]);
});
