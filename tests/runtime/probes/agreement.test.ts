import { expect, test } from "bun:test";
import { compareLogits, compareTopTokens, firstDisagreement, isNearer } from "../../../src/runtime/probes/agreement.ts";

const row = (...logits: number[]) => [Float32Array.from(logits)];
const top = (...pairs: [number, number][]) => pairs.map(([token, logprob]) => ({ token, logprob }));

test.each([
  ["differ by rounding", row(4, 0.05, 0), row(4, 0, 0), true],
  ["swap two tokens that were nearly tied", row(1, 1.01, 0), row(1.01, 1, 0), true],
  ["prefer another token", row(0, 4, 0), row(4, 0, 0), false],
  ["are not finite", row(Number.NaN, 0, 0), row(4, 0, 0), false],
])("logits that %s (%#) agree or not", (_, logits, reference, passed) => {
  expect(compareLogits(logits, reference, 1).passed).toBe(passed);
});

test("coarse logits count as the right ones only if every prediction is clearly nearer to them", () => {
  const [right, wrong] = [
    [...row(4, 0), ...row(0, 4)],
    [...row(0, 4), ...row(4, 0)],
  ];
  expect(isNearer([...row(2, 0), ...row(0, 2)], right, wrong)).toBe(true);
  expect(isNearer([...row(2, 0), ...row(0, 0.2)], right, wrong)).toBe(false);
});

test("top tokens are compared by token, and one that is not listed counts as the least likely", () => {
  const reference = [top([1, -0.5], [2, -1])];
  expect(compareTopTokens([top([2, -0.9], [1, -0.6])], reference)).toEqual({
    difference: expect.closeTo(0.1),
    passed: true,
  });
  expect(compareTopTokens([top([3, -0.5], [4, -6])], reference).passed).toBe(false);
  expect(compareTopTokens([], reference).passed).toBe(false);
});

test("greedy replies may part only where the reference is nearly tied", () => {
  const [sure, tied, other] = [top([1, -0.1], [2, -3]), top([1, -0.7], [2, -0.8]), top([2, -0.5], [1, -0.9])];
  expect(firstDisagreement([sure, sure], [sure, sure])).toBeUndefined();
  expect(firstDisagreement([other, other], [tied, sure])).toBeUndefined();
  expect(firstDisagreement([sure, other], [sure, sure])).toBe(1);
  expect(firstDisagreement([sure], [sure, sure])).toBe(1);
});
