import { expect, test } from "bun:test";
import { NO_KERNELS } from "../../../../src/runtime/kernels/selection.ts";
import { describeSelection, selectionOf } from "../../../../src/runtime/probes/kernels/measurements.ts";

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
