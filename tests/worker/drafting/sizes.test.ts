import { expect, test } from "bun:test";
import { replyCost, stepCost } from "../../../src/worker/drafting/costs.ts";
import { equalSizes, likeliestSizes } from "../../../src/worker/drafting/sizes.ts";
import { range } from "../scheduler/double.ts";

const cheap = (drafted: number) => 1 + drafted / 50;
const COSTS = [
  [1, 1],
  [5, 3],
  [9, 11],
];

test("a step's cost lies on the line between its neighbours, and goes on along the last", () => {
  expect([1, 3, 5, 7, 11].map((tokens) => stepCost(COSTS, tokens))).toEqual([1, 2, 3, 7, 15]);
});

test("beside a prompt, a reply pays for its own step and for what its draft adds to the batch", () => {
  expect([0, 2].map(replyCost(COSTS, 1, 0))).toEqual([1, 2]);
  expect([0, 2].map(replyCost(COSTS, 1, 5))).toEqual([1, 5]);
});

test("drafts stop short of a jump in the cost", () => {
  const chances = range(12).map((index) => 0.95 ** (index + 1));
  expect(likeliestSizes([chances], 20, (drafted) => (drafted < 8 ? cheap(drafted) : 4)).lengths).toEqual([7]);
});

test("nothing is drafted where a token costs as much as a step", () => {
  expect(likeliestSizes([[0.9, 0.8]], 20, (drafted) => 1 + drafted).lengths).toEqual([0]);
});

test("a tight budget goes to the likeliest tokens, or to all alike where lengths must be equal", () => {
  const chances = [[0.4], [0.9, 0.8, 0.7]];
  expect(likeliestSizes(chances, 4, cheap).lengths).toEqual([1, 3]);
  expect(equalSizes(chances, 5, cheap).lengths).toEqual([2, 2]);
  expect(equalSizes([[0.9], [], [], []], 20, (drafted) => 1 + drafted / 10).lengths).toEqual([0, 0, 0, 0]);
});
