import { expect, test } from "bun:test";
import { draftSizes, stepCost } from "../../src/scheduler/draft-sizes.ts";
import { NgramDrafter } from "../../src/scheduler/ngram-drafter.ts";
import { Scheduler } from "../../src/scheduler/scheduler.ts";
import { Sequence } from "../../src/scheduler/sequence.ts";
import type { StepPlan } from "../../src/scheduler/types.ts";
import { LIMITS, range, request } from "./double.ts";

const cheap = (tokens: number) => 1 + tokens / 50;

test("a step's cost lies on the line between its neighbours, and goes on along the last", () => {
  const costs = [
    [1, 1],
    [5, 3],
    [9, 11],
  ];
  expect([1, 3, 5, 7, 11].map((tokens) => stepCost(costs, tokens))).toEqual([1, 2, 3, 7, 15]);
});

test("drafts stop short of a jump in the cost", () => {
  const chances = range(12).map((index) => 0.95 ** (index + 1));
  expect(draftSizes([chances], 20, (tokens) => (tokens <= 8 ? cheap(tokens) : 4))).toEqual([7]);
});

test("nothing is drafted where a token costs as much as a step", () => {
  expect(draftSizes([[0.9, 0.8]], 20, (tokens) => tokens)).toEqual([0]);
});

test("a tight budget goes to the likeliest tokens", () => {
  expect(
    draftSizes(
      [
        [0.4, 0.2],
        [0.9, 0.8, 0.3],
      ],
      3,
      cheap,
    ),
  ).toEqual([1, 2]);
});

test("a passage that has begun to repeat is drafted from its first occurrence", () => {
  const sequence = new Sequence(request(0, [...range(40, 100), 7, ...range(10, 100)], 100));
  expect(new NgramDrafter(5, cheap).propose([sequence], 20)).toEqual([range(5, 110)]);
});

test("a short cycle is continued past the known tokens, and never past the request's limit", () => {
  const sequence = new Sequence(
    request(
      0,
      range(30).map((index) => index % 3),
      8,
    ),
  );
  expect(new NgramDrafter(20, cheap).propose([sequence], 20)).toEqual([[0, 1, 2, 0, 1, 2, 0]]);
});

test("the drafter backs off once its guesses keep missing", () => {
  const sequence = new Sequence(request(0, [1, 2, 3, 50, 1, 2, 3], 1000));
  const drafter = new NgramDrafter(5, (tokens) => 0.9 + tokens / 10);
  const sizes = range(30).map((round) => {
    const [draft] = drafter.propose([sequence], 20);
    sequence.tokens.push(100 + round, 1, 2, 3);
    return draft.length;
  });
  expect(sizes[0]).toBeGreaterThan(0);
  expect(sizes.slice(-10)).toEqual(Array(10).fill(0));
});

test("a plan offers a model drafter its room as data, and takes the drafts back cut to the ladder", () => {
  const scheduler = new Scheduler({ ...LIMITS, draftTokens: 6, ladder: [1, 4, 16] });
  scheduler.add(request(0, range(4), 20));
  const prompt = scheduler.plan() as StepPlan;
  expect(prompt.draftRoom).toBeUndefined();
  scheduler.commit(prompt, { transferred: false, picks: [{ tokens: [9], ended: false }] });

  const decode = scheduler.plan() as StepPlan;
  const [{ slot }] = decode.chunks;
  expect(decode.draftRoom).toEqual({ budget: 6, tips: [{ slot, position: 4, token: 9, most: 18 }] });
  const drafted = scheduler.withDrafts(decode, [[1, 2, 3, 4, 5]]);
  expect(drafted.chunks).toMatchObject([{ tokens: [9, 1, 2, 3], draftCount: 3 }]);
  scheduler.commit(drafted, { transferred: false, picks: [{ tokens: [1, 7], ended: false }] });
  expect(scheduler.plan()?.chunks).toMatchObject([{ position: 6, tokens: [7] }]);
});
