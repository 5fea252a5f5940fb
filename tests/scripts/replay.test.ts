import { expect, test } from "bun:test";
import { replay } from "../../scripts/replay/replay.ts";
import { DraftPolicy } from "../../src/worker/drafting/policy.ts";
import { range } from "../worker/scheduler/double.ts";

/** A step takes 10, whatever it holds, up to 8 tokens. */
const STEPS = [
  [1, 10],
  [8, 10],
];

test("a replay pays a step for each new token, and one for every eight that an earlier request had", () => {
  const policy = new DraftPolicy({ maxTokens: Infinity, typicalCosts: { steps: STEPS, drafterShare: 0 } });
  const recorded = { prompt: range(40), reply: range(65).map((token) => 100 + token) };
  expect([replay(policy, STEPS, recorded), replay(policy, STEPS, recorded)]).toEqual([640, 80]);
});
