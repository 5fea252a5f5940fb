import { expect, test } from "bun:test";
import { ReplyPace } from "../../../src/worker/loop/reply-pace.ts";
import { Scheduler } from "../../../src/worker/scheduler/scheduler.ts";
import type { StepPlan } from "../../../src/worker/scheduler/types.ts";
import { LIMITS, range, request } from "../scheduler/double.ts";

const limits = { ...LIMITS, cells: 4096, batchSize: 16, busyBatchSize: 16 };

/** A letter for each step after a prompt joins a stream: `r` for the reply alone, `p` for the prompt, `b` for both. */
function stepsBeside(promptLength: number, tokenMs: number): string {
  const [scheduler, pace] = [new Scheduler(limits), new ReplyPace(limits.batchSize)];
  function step(): string {
    const plan = scheduler.plan(pace.canWait) as StepPlan;
    const picks = plan.chunks.map(({ samples }) => ({ tokens: samples ? [1] : [], ended: false }));
    scheduler.commit(plan, { transferred: false, picks });
    pace.record(plan.chunks, tokenMs * plan.chunks.flatMap(({ tokens }) => tokens).length);
    return plan.chunks.length > 1 ? "b" : plan.chunks[0].id === 0 ? "r" : "p";
  }
  scheduler.add(request(0, range(4), 100));
  step();
  step();
  scheduler.add(request(1, range(promptLength, 100), 1));
  return Array.from({ length: 12 }, step).join("");
}

test.each([
  ["a fast device", 1, "bpppbpppbpbr"],
  ["a slower one", 7, "bpbpbpbpbpbr"],
  ["one whose step is a long gap already", 10, "bbbbbbbbbbbr"],
])("a stream joins a long prompt's steps as often as suits %s", (_, tokenMs, steps) => {
  expect(stepsBeside(164, tokenMs)).toBe(steps);
});

test("a stream does not wait for a prompt that leaves room in the batch", () => {
  expect(stepsBeside(25, 1)).toBe("bbrrrrrrrrrr");
});
