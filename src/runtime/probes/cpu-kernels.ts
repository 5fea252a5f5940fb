import { Type } from "@sinclair/typebox";
import type { ModelSettings } from "../../common/inference/settings.ts";
import { log } from "../../common/support/log.ts";
import type { Kernels } from "../kernels/kernels.ts";
import { causalChunk, type Operation } from "../kernels/operations.ts";
import { ALL_KERNELS, CPU_PRODUCT_TYPES, NO_KERNELS } from "../kernels/selection.ts";
import { compareOutputs } from "./agreement.ts";
import { verdictOn } from "./store.ts";
import type { Site, Verdict } from "./verdict.ts";

/** The probes of our products and attention, which need AVX-512. A compiler can get a kernel wrong, as a driver can. */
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

/** The probes of our delta net and our sparse attention, which run on every processor. */
const PORTABLE: Operation[] = [
  { kind: "deltaNet", headSize: 64, keyHeads: 1, valueHeads: 2, sequences: 1, tokens: 3, drafts: 2, accepted: 1 },
  {
    kind: "sparseAttention",
    ...{ heads: 2, kvHeads: 1, keySize: 64, valueSize: 64, keyType: "f16", valueType: "f16" },
    ...{ indexer: { heads: 4, headSize: 32 }, budget: 3, block: 4, chunks: [[50, 3]] },
  },
];

/**
 * Has the CPU use our kernels, if they give llama.cpp's results. Returns whether it uses our products and attention,
 * which only some processors have.
 */
export async function selectCpuKernels(
  kernels: Pick<Kernels, "select" | "run">,
  mode: ModelSettings["kernels"],
  site: Site,
  warn: (message: string) => void,
): Promise<boolean> {
  const hasProducts = kernels.select("CPU", NO_KERNELS);
  const used = mode === "on" || (mode === "auto" && (await cpuKernelsPass(kernels, site, warn)));
  kernels.select("CPU", used ? ALL_KERNELS : NO_KERNELS);
  return used && hasProducts;
}

/** Whether our kernels give llama.cpp's results on this processor. It changes which are selected. */
export async function cpuKernelsPass(
  kernels: Pick<Kernels, "select" | "run">,
  site: Site,
  warn: (message: string) => void,
): Promise<boolean> {
  const probes = [...PORTABLE, ...(kernels.select("CPU", NO_KERNELS) ? PROBES : [])];
  const key = { probe: "cpu-kernels", site, kind: probes, evidence: Type.Null() } as const;
  // The probes take a few milliseconds, so a verdict that cannot be stored is not worth a warning.
  const { result, why } = await verdictOn(key, async () => run(kernels, probes), log.debug);
  if (result === "fail") warn(`the CPU uses llama.cpp's kernels in place of engine's, since ${why}`);
  return result !== "fail";
}

function run(kernels: Pick<Kernels, "run">, probes: Operation[]): Verdict<null> {
  const agree = probes.every((probe) => {
    const [ours, upstream] = kernels.run("CPU", [ALL_KERNELS, NO_KERNELS], { ...probe, threads: 1 });
    return ours && upstream && compareOutputs(ours.values, upstream.values, "operation").passed;
  });
  if (agree) return { result: "pass", evidence: null };
  return { result: "fail", why: "those give other results in this build", evidence: null };
}
