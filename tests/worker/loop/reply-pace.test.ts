import { expect, test } from "bun:test";
import { ReplyPace } from "../../../src/worker/loop/reply-pace.ts";
import { Scheduler } from "../../../src/worker/scheduler/scheduler.ts";
import type { StepPlan } from "../../../src/worker/scheduler/types.ts";
import { LIMITS, range, request } from "../scheduler/double.ts";

const limits = { ...LIMITS, cells: 4096, batchSize: 16, busyBatchSize: 16 };

/**
 * A letter for each step while a prompt is computed beside a stream: `r` for the reply alone, `p` for the prompt, `b`
 * for both.
 */
function stepsBeside(promptLength: number, tokenMs: number): string {
  const [scheduler, pace] = [new Scheduler(limits), new ReplyPace(limits.batchSize)];
  function step(): string {
    const plan = scheduler.plan(pace.canWait) as StepPlan;
    const picks = plan.chunks.map(({ samples }) => ({ tokens: samples ? [1] : [], ended: false }));
    scheduler.commit(plan, { transferred: false, picks });
    pace.afterStep({ plan, milliseconds: tokenMs * plan.chunks.flatMap(({ tokens }) => tokens).length });
    return plan.chunks.length > 1 ? "b" : plan.chunks[0].id === 0 ? "r" : "p";
  }
  scheduler.add(request(0, range(4), 1000));
  step();
  step();
  scheduler.add(request(1, range(promptLength, 100), 1));
  let steps = step();
  while (scheduler.load.running > 1) steps += step();
  return steps;
}

/** The longest run of steps from one token of the reply to its next. */
function longestGap(steps: string): number {
  return 1 + Math.max(...steps.split("b").map(({ length }) => length));
}

// A full step takes 16 ms, 112 ms and 160 ms. A reply may wait 250 ms, and four steps at most.
test.each([
  ["a fast device", 1, 4],
  ["a slower one", 7, 2],
  ["one whose step is a long gap already", 10, 1],
])("a stream joins a long prompt's steps as seldom as its longest gap allows, on %s", (_, tokenMs, gap) => {
  const steps = stepsBeside(1000, tokenMs);
  expect(steps).not.toContain("r");
  expect(longestGap(steps)).toBe(gap);
  expect(steps.replaceAll("p", "").length).toBeLessThanOrEqual(steps.length / gap + 2);
});

test("a stream does not wait for a prompt that leaves room in the batch", () => {
  expect(stepsBeside(25, 1)).toMatch(/^b+$/);
});
