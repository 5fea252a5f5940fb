import { expect, test } from "bun:test";
import { NO_KERNELS, UPSTREAM } from "../../../../src/runtime/kernels/selection.ts";
import { cheapestChunk, describeSelection, selectionOf } from "../../../../src/runtime/probes/kernels/measurements.ts";

test("a product is kept for the token counts at which it is no slower", () => {
  const selection = selectionOf([
    { kernel: "attention", speedUp: 1 },
    { kernel: "denseProducts", tokens: [2, 2], speedUp: 1.1 },
    { kernel: "denseProducts", tokens: [3, 4], speedUp: 0.99 },
    { kernel: "denseProducts", tokens: [5, 8], speedUp: 2 },
    { kernel: "denseProducts", tokens: [9, 16], speedUp: 3 },
  ]);
  expect(describeSelection(selection)).toBe("paged attention, dense products for 2 and 5 to 16 tokens");
});

test("a wrong result at one size rules a kernel out at all sizes", () => {
  const selection = selectionOf([
    { kernel: "expertProducts", tokens: [2, 2], speedUp: 3 },
    { kernel: "expertProducts", tokens: [3, 4], fault: "its result differs" },
  ]);
  expect(selection).toEqual(NO_KERNELS);
  expect(describeSelection(selection)).toBe("none");
});

test("prompt attention is never used without paged attention", () => {
  const prompts = { kernel: "promptAttention", speedUp: 2 } as const;
  expect(selectionOf([{ kernel: "attention", speedUp: 0.5 }, prompts])).toEqual(NO_KERNELS);
});

test("a kernel that was only checked is kept", () => {
  const tokens = [
    [65, 128],
    [129, 129],
  ].map((tokens) => ({ kernel: "denseProducts", tokens }));
  expect(describeSelection(selectionOf(tokens))).toBe("dense products for 65 or more tokens");
});

test("each shape gets its quickest variant, or is left to llama.cpp", () => {
  const prompts = { kernel: "denseProducts", tokens: [129, 129] };
  const shape = (type) => ({ type, width: 256, rows: 512, experts: 1 });
  const selection = selectionOf([
    prompts,
    { ...prompts, shape: shape("q4_K"), speedUp: 2, variant: 0 },
    { ...prompts, shape: shape("q6_K"), speedUp: 2 },
    { ...prompts, shape: shape("q8_0"), speedUp: 0.7, variant: 2 },
    { kernel: "promptAttention", keySize: 256, speedUp: 2, variant: 3 },
  ]);
  expect(selection).toMatchObject({
    denseProducts: [129],
    productVariants: [
      { ...shape("q4_K"), variant: 0 },
      { ...shape("q8_0"), variant: UPSTREAM },
    ],
    attentionVariants: [{ keySize: 256, variant: 3 }],
  });
});

test.each([
  [[1, 2, 4, 8], 512],
  [[1, 1.3, 2.1, 4.1], 2048],
  [[1, 1.1, 1.3, 2], 4096],
  [[], undefined],
])("where chunks of 512 to 4096 tokens take %j s, the cheapest is %p", (times, chunk) => {
  const measurements = times.map((seconds, index) => ({ kernel: "expertProducts", chunk: 512 << index, seconds }));
  expect(cheapestChunk(measurements)).toBe(chunk);
});
