import { expect, test } from "bun:test";
import { ALL_KERNELS, NO_KERNELS, type Selection } from "../../../src/runtime/kernels/selection.ts";
import { selectCpuKernels } from "../../../src/runtime/probes/cpu-kernels.ts";
import { useScratchCache } from "./scratch-cache.ts";

useScratchCache();

const site = { runtime: { name: "built-in", hash: "0" }, driver: "", device: { name: "CPU", description: "a CPU" } };

test.each([
  { mode: "auto", ours: 1, used: true, warnings: 0 },
  { mode: "auto", ours: 0, used: false, warnings: 1 },
  { mode: "auto", ours: Number.NaN, used: false, warnings: 1 },
  { mode: "on", ours: 0, used: true, warnings: 0 },
  { mode: "off", ours: 1, used: false, warnings: 0 },
] as const)(
  "with --kernels $mode, kernels that give $ours in place of 1 are used: $used",
  async ({ mode, ours, ...want }) => {
    const [selections, warnings]: [Selection[], string[]] = [[], []];
    const double = {
      select: (_device: string, selection: Selection) => selections.push(selection) > 0,
      run: () => [ours, 1].map((value) => ({ values: Float32Array.of(value), seconds: 1, spread: 1 })),
    };
    const used = await selectCpuKernels(double, mode, site, (message) => warnings.push(message));
    expect({ used, warnings: warnings.length }).toEqual(want);
    expect(selections.at(-1)).toBe(used ? ALL_KERNELS : NO_KERNELS);
  },
);
