import { expect, test } from "bun:test";
import type { Computed } from "../../../../src/runtime/kernels/kernels.ts";
import type { Operation } from "../../../../src/runtime/kernels/operations.ts";
import { ALL_KERNELS, NO_KERNELS } from "../../../../src/runtime/kernels/selection.ts";
import { compare } from "../../../../src/runtime/probes/kernels/compare.ts";

const rotation = (tokens: number): Operation => ({ kind: "rotation", before: "none", width: 32, tokens });
const computed = (values, seconds = 1, spread = 1.1) => ({ values: new Float32Array(values), seconds, spread });
const PROBE = { kernel: "hadamard", ours: ALL_KERNELS, theirs: NO_KERNELS, checks: [], timed: [] } as const;

/** Times ours and its variants on a double of the bridge, where upstream's kernel gives `[1, 2]` in 3 s. */
function timingOf(ours: Computed | undefined, ...variants: Computed[]) {
  const double = { run: () => (ours ? [ours, computed([1, 2], 3), ...variants] : []) };
  return compare(double, "Vulkan0", { ...PROBE, timed: [rotation(2)], variants: variants.map(() => ALL_KERNELS) });
}

/** Checks an operation for each result, on a double of the bridge where the CPU gives `[1, 2]`. */
function checkOf(results: (number[] | undefined)[], more = {}) {
  const double = {
    run: (device, _, { tokens }) =>
      device === "CPU" ? [computed([1, 2])] : results[tokens] ? [computed(results[tokens])] : [],
  };
  return compare(double, "Vulkan0", { ...PROBE, checks: results.map((_, index) => rotation(index)), ...more });
}

test("a kernel that agrees gets the ratio of the times", () => {
  expect(timingOf(computed([1, 2.001], 2))).toEqual({ speedUp: 1.5, seconds: 2 });
});

test.each([[[1, 2.2]], [[1, Number.NaN]], [[1]], [[Infinity, 2]]])(
  "a fast kernel that gives %j is at fault",
  (values) => {
    expect(timingOf(computed(values))).toEqual({
      fault: expect.stringContaining("its result differs from llama.cpp's"),
    });
    expect(checkOf([[1, 2], values])).toEqual({ fault: expect.stringContaining("its result differs from the CPU's") });
  },
);

test("there is no finding on a kernel that the device cannot run", () => {
  expect(timingOf(undefined)).toBeUndefined();
  expect(checkOf([undefined])).toBeUndefined();
  expect(checkOf([[1, 2]], { needsMatrices: true })).toBeUndefined();
});

test("one shape that the device cannot run leaves the kernel to the others", () => {
  expect(checkOf([undefined, [1, 2]])).toEqual({});
});

test("times that spread widely mark the device as busy, unless the kernels differ by more", () => {
  expect(timingOf(computed([1, 2], 1, 2))).toEqual({ speedUp: 3, seconds: 1 });
  expect(timingOf(computed([1, 2], 2, 4))?.busy).toBe(true);
});

test("the quickest variant that is right replaces the default, if it is clearly quicker", () => {
  const [usual, wrong] = [computed([1, 2], 2), computed([0, 0], 0.1)];
  expect(timingOf(usual, wrong, computed([1, 2], 1), usual)).toEqual({ variant: 1, speedUp: 3, seconds: 1 });
  expect(timingOf(usual, wrong, computed([1, 2], 1.99))).toEqual({ speedUp: 1.5, seconds: 2 });
});
