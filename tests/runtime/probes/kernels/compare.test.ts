import { expect, test } from "bun:test";
import type { Computed } from "../../../../src/runtime/kernels/kernels.ts";
import type { Operation } from "../../../../src/runtime/kernels/operations.ts";
import { ALL_KERNELS, NO_KERNELS } from "../../../../src/runtime/kernels/selection.ts";
import { compare } from "../../../../src/runtime/probes/kernels/compare.ts";

const rotation = (tokens: number): Operation => ({ kind: "rotation", before: "none", width: 32, tokens });

/** Compares on a double of the bridge, where upstream's kernel gives `[1, 2]` in 3 s. */
function findingFor(ours: Computed | undefined) {
  const theirs = { values: Float32Array.of(1, 2), seconds: 3, spread: 1.1 };
  const double = { run: () => (ours ? [ours, theirs] : []) };
  const probe = { ours: ALL_KERNELS, theirs: NO_KERNELS, checks: [rotation(1)], timed: [rotation(2)] };
  return compare(double, { name: "Vulkan0", description: "a GPU" }, { kernel: "hadamard", ...probe });
}

test("a kernel that agrees gets the ratio of the times", () => {
  expect(findingFor({ values: Float32Array.of(1, 2.001), seconds: 2, spread: 1.1 })).toEqual({ speedUp: 1.5 });
});

test.each([[[1, 2.2]], [[1, Number.NaN]], [[1]]])("a fast kernel that gives %j is at fault", (values) => {
  const finding = findingFor({ values: new Float32Array(values), seconds: 1, spread: 1.1 });
  expect(finding).toEqual({ fault: expect.stringContaining("its result differs") });
});

test("there is no finding on a kernel that the device cannot run", () => {
  expect(findingFor(undefined)).toBeUndefined();
});

test("times that spread widely mark the device as busy, unless the kernels differ by more", () => {
  expect(findingFor({ values: Float32Array.of(1, 2), seconds: 1, spread: 2 })).toEqual({ speedUp: 3 });
  expect(findingFor({ values: Float32Array.of(1, 2), seconds: 2, spread: 4 })?.busy).toBe(true);
});

test.each([
  ["overflows", [Number.POSITIVE_INFINITY, 2], { fault: expect.stringContaining("on large activations") }],
  ["agrees with the CPU", [1, 2], { speedUp: 1 }],
])("on large activations, a kernel that %s is judged so", (_, values, expected) => {
  const [usual, outlier] = [rotation(1), rotation(2)];
  const computed = (numbers) => ({ values: new Float32Array(numbers), seconds: 1, spread: 1 });
  const double = {
    run: (device, selections, operation) =>
      selections.map(() => computed(device !== "CPU" && operation === outlier ? values : [1, 2])),
  };
  const probe = { ours: ALL_KERNELS, theirs: NO_KERNELS, checks: [], outliers: [outlier], timed: [usual] };
  expect(compare(double, { name: "Vulkan0", description: "a GPU" }, { kernel: "hadamard", ...probe })).toEqual(
    expected,
  );
});
