import type { Kernels } from "../../kernels/kernels.ts";
import type { MatrixLoop } from "../../kernels/operations.ts";
import { NO_KERNELS } from "../../kernels/selection.ts";
import type { DeviceLimits } from "./measurements.ts";

/** A loop of nothing but matrix products, with enough subgroups to fill any GPU several times over. */
const LOOP: MatrixLoop = { kind: "matrixLoop", subgroups: 16384, products: 4096 };

/** One token times a matrix of f16 does little but read it. The copies are 512 MiB in all. */
const READ = { kind: "dense", type: "f16", width: 8192, rows: 16384, tokens: 1, copies: 2 } as const;

const TIMED_RUNS = 20;

export function hasMatrixUnits(kernels: Pick<Kernels, "run">, device: string): boolean {
  return kernels.run(device, [NO_KERNELS], { ...LOOP, subgroups: 4, products: 8 }).length > 0;
}

/** Measures how fast a device reads its memory and multiplies matrices, when it does nothing else. */
export function measureLimits(kernels: Pick<Kernels, "run">, device: string): DeviceLimits {
  const [loop] = kernels.run(device, [NO_KERNELS], { ...LOOP, timedRuns: TIMED_RUNS });
  const [read] = kernels.run(device, [NO_KERNELS], { ...READ, timedRuns: TIMED_RUNS });
  return {
    memory: read && (2 * READ.width * READ.rows) / read.seconds,
    matrices: loop && (2 * 16 ** 3 * LOOP.subgroups * LOOP.products) / loop.seconds,
  };
}
