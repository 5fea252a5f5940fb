import { expect, test } from "bun:test";
import { Comparison } from "../../../src/common/inference/comparison.ts";

const logitsOf = (probabilities: number[], shift = 0) => Float32Array.from(probabilities, (p) => Math.log(p) + shift);

function compare(model: Float32Array, base: Float32Array, next: number[]) {
  const comparison = new Comparison();
  comparison.add(model, base, next);
  return comparison.result();
}

test("the figures match their definitions", () => {
  const quality = compare(logitsOf([0.25, 0.75, 0.9, 0.1]), logitsOf([0.8, 0.2, 0.9, 0.1]), [0, 1]);
  const divergence = 0.8 * Math.log(0.8 / 0.25) + 0.2 * Math.log(0.2 / 0.75);
  expect(quality).toEqual({
    tokens: 2,
    perplexity: expect.closeTo(1 / Math.sqrt(0.25 * 0.1), 5),
    basePerplexity: expect.closeTo(1 / Math.sqrt(0.8 * 0.1), 5),
    klDivergence: expect.closeTo(divergence / 2, 5),
    maxKlDivergence: expect.closeTo(divergence, 5),
    sameTopToken: 0.5,
  });
});

test("logits that differ by a constant are the same prediction, however large it is", () => {
  expect(compare(logitsOf([0.3, 0.7], 1000), logitsOf([0.3, 0.7]), [1]).klDivergence).toBeCloseTo(0, 5);
});

test("a token that both sides suppress adds nothing", () => {
  expect(compare(logitsOf([0.5, 0, 0.5]), logitsOf([0.5, 0, 0.5]), [0]).klDivergence).toBe(0);
});

test("a NaN logit on either side never passes for agreement", () => {
  const [sound, broken] = [logitsOf([0.5, 0.5]), Float32Array.of(0, Number.NaN)];
  expect(compare(broken, sound, [0]).klDivergence).toBeNaN();
  expect(compare(sound, broken, [0]).maxKlDivergence).toBeNaN();
});

test("rows of different widths are refused", () => {
  expect(() => compare(logitsOf([0.5, 0.5]), logitsOf([1]), [0])).toThrow(RangeError);
});
