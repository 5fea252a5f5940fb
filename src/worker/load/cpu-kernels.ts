import type { ModelSettings } from "../../common/inference/settings.ts";
import type { Kernels } from "../../runtime/kernels/kernels.ts";
import { ALLOWED_ERROR, causalChunk, type Operation, relativeError } from "../../runtime/kernels/operations.ts";
import { ALL_KERNELS, CPU_PRODUCT_TYPES, NO_KERNELS } from "../../runtime/kernels/selection.ts";

/** A compiler can get them wrong, as a driver can. These take a few milliseconds, so no verdict is stored. */
const PROBES: Operation[] = [
  ...CPU_PRODUCT_TYPES.map(
    (type) => ({ kind: "dense", type, width: 256, rows: 16, tokens: 7, repacked: type.startsWith("q4") }) as const,
  ),
  {
    kind: "attention",
    ...{ heads: 2, kvHeads: 1, keySize: 128, valueSize: 128, keyType: "f16", valueType: "q8_0" },
    ...{ poolCells: 64, chunks: [causalChunk([[0, 50]], 3)] },
  },
];

/** The probe of our delta-net kernel, which runs on every processor. Those above need AVX-512. */
const DELTA_NET: Operation = {
  kind: "deltaNet",
  headSize: 64,
  keyHeads: 1,
  valueHeads: 2,
  sequences: 1,
  tokens: 3,
  drafts: 2,
  accepted: 1,
};

/**
 * Has the CPU use our kernels, if they give llama.cpp's results. Returns whether it uses our products and attention,
 * which only some processors have.
 */
export function selectCpuKernels(
  kernels: Pick<Kernels, "select" | "run">,
  mode: ModelSettings["kernels"],
  warn: (message: string) => void,
): boolean {
  const hasProducts = kernels.select("CPU", NO_KERNELS);
  if (mode === "off") return false;
  const agrees = (probe: Operation) => {
    const [ours, upstream] = kernels.run("CPU", [ALL_KERNELS, NO_KERNELS], { ...probe, threads: 1 });
    return ours && upstream && relativeError(ours.values, upstream.values) <= ALLOWED_ERROR;
  };
  const sound = mode === "on" || [DELTA_NET, ...(hasProducts ? PROBES : [])].every(agrees);
  if (!sound)
    warn("the CPU uses llama.cpp's kernels in place of engine's, since those give other results in this build");
  kernels.select("CPU", sound ? ALL_KERNELS : NO_KERNELS);
  return sound && hasProducts;
}
