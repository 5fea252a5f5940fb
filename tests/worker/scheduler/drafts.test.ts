import { expect, test } from "bun:test";
import { Scheduler } from "../../../src/worker/scheduler/scheduler.ts";
import type { StepPlan } from "../../../src/worker/scheduler/types.ts";
import { LIMITS, range, request } from "./double.ts";

test("a plan offers its room for drafts as data, and takes the drafts back cut to the ladder", () => {
  const scheduler = new Scheduler({ ...LIMITS, draftTokens: 6, ladder: [1, 4, 16] });
  scheduler.add(request(0, range(4), 20));
  const prompt = scheduler.plan() as StepPlan;
  expect(prompt.draftRoom).toBeUndefined();
  scheduler.commit(prompt, { transferred: false, picks: [{ tokens: [9], ended: false }] });

  const decode = scheduler.plan() as StepPlan;
  const [{ slot }] = decode.chunks;
  expect(decode.draftRoom).toMatchObject({
    budget: 6,
    tips: [{ slot, position: 4, tokens: [0, 1, 2, 3, 9], most: 18 }],
  });
  const drafted = scheduler.withDrafts(decode, [{ tokens: [1, 2, 3, 4, 5] }]);
  expect(drafted.chunks).toMatchObject([{ tokens: [9, 1, 2, 3], draftCount: 3 }]);
  scheduler.commit(drafted, { transferred: false, picks: [{ tokens: [1, 7], ended: false }] });
  expect(scheduler.plan()?.chunks).toMatchObject([{ position: 6, tokens: [7] }]);
});

test("a reply has room for drafts beside another request's prompt, which keeps its share of the batch", () => {
  const scheduler = new Scheduler({ ...LIMITS, batchSize: 32, busyBatchSize: 16, draftTokens: 6 });
  scheduler.add(request(0, range(4), 20));
  scheduler.commit(scheduler.plan(), { transferred: false, picks: [{ tokens: [9], ended: false }] });
  scheduler.add(request(1, range(60, 100), 1));
  const plan = scheduler.plan();
  expect(plan.draftRoom).toMatchObject({ budget: 6, promptTokens: 15, tips: [{ request: { id: 0 } }] });
  expect(scheduler.withDrafts(plan, [{ tokens: [1, 2] }]).chunks.map(({ tokens }) => tokens.length)).toEqual([3, 15]);
});
