import { expect } from "bun:test";
import { join } from "node:path";
import { buildRuntime } from "../../scripts/build/runtime.ts";
import { Random } from "../../src/common/support/random.ts";
import type { Operation } from "../../src/runtime/kernels/operations.ts";
import { NO_KERNELS } from "../../src/runtime/kernels/selection.ts";
import { ON_SOFTWARE_DEVICE } from "../support/vulkan.ts";
import type { Computation } from "./device-child.ts";

const { SEED = "1", ON_GPU } = process.env;
export const RUNS = Number(process.env.RUNS ?? 12);

export const onCpu = (operation: Operation, selection = NO_KERNELS): Computation => ({
  device: "CPU",
  selection,
  operation,
});

export function series<T extends Operation>(make: (random: Random, index: number) => T, length = RUNS): T[] {
  const random = new Random(SEED);
  return Array.from({ length }, (_, seed) => ({ ...make(random, seed), seed }));
}

/** Holds the first result of each pair against the second, and returns their relative errors. */
export async function expectErrorsWithin(limit: number, pairs: [Computation, Computation][]): Promise<number[]> {
  const command = [process.execPath, join(import.meta.dir, "device-child.ts"), await buildRuntime({ vulkan: true })];
  const child = Bun.spawn(command, {
    env: { ...process.env, ...(ON_GPU ? {} : ON_SOFTWARE_DEVICE) },
    stdin: new Blob([JSON.stringify(pairs)]),
    stderr: "pipe",
  });
  const [output, log] = await Promise.all([child.stdout.text(), child.stderr.text()]);
  const errors = output.trim().split("\n");
  expect(errors, log).toHaveLength(pairs.length);
  for (const [index, error] of errors.entries()) {
    expect(Number(error), `${error} for ${JSON.stringify(pairs[index][0].operation)}`).toBeLessThanOrEqual(limit);
  }
  return errors.map(Number);
}
