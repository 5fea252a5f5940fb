import { type Static, Type } from "@sinclair/typebox";
import { countsBetween, type Kernel, MOST_PRODUCT_TOKENS, type Selection } from "../../kernels/selection.ts";

export const KERNEL_NAMES: Record<Kernel, string> = {
  attention: "paged attention",
  promptAttention: "prompt attention",
  denseProducts: "dense products",
  expertProducts: "expert products",
  hadamard: "Hadamard rotation",
  zaya: "ZAYA's steps",
  deltaNet: "delta net",
};

const Candidate = Type.Object({
  kernel: Type.KeyOf(Type.Const(KERNEL_NAMES)),
  /** A product is judged for each range of token counts. */
  tokens: Type.Optional(Type.Tuple([Type.Integer({ minimum: 1 }), Type.Integer({ maximum: MOST_PRODUCT_TOKENS })])),
});
export type Candidate = Static<typeof Candidate>;

const Finding = Type.Object({
  /** The time of llama.cpp's kernel divided by that of ours. It is set only if ours was right. */
  speedUp: Type.Optional(Type.Number()),
  /** Set if the times were too unsteady to rely on. */
  busy: Type.Optional(Type.Literal(true)),
  fault: Type.Optional(Type.String()),
});
export type Finding = Static<typeof Finding>;

/** How one kernel did in its probe. */
const Measurement = Type.Composite([Candidate, Finding]);
export type Measurement = Static<typeof Measurement>;

/** The evidence of a verdict on a device's kernels. `lost` says that a prober crashed or hung. */
export const KernelEvidence = Type.Object({ measurements: Type.Array(Measurement), lost: Type.Boolean() });
export type KernelEvidence = Static<typeof KernelEvidence>;

/** Whether a kernel, or the one that it builds on, has failed at any size. */
export function isFaulty(kernel: Kernel, measurements: Measurement[]): boolean {
  const faulty = measurements.some((each) => each.kernel === kernel && each.fault !== undefined);
  return faulty || (kernel === "promptAttention" && isFaulty("attention", measurements));
}

/** Those of our kernels that were right, and no slower than llama.cpp's. */
export function selectionOf(measurements: Measurement[]): Selection {
  const quick = measurements.filter(({ speedUp = 0 }) => speedUp >= 1);
  const kept = (kernel: Kernel) =>
    isFaulty(kernel, measurements) ? [] : quick.filter((each) => each.kernel === kernel);
  const counts = (kernel: Kernel) => kept(kernel).flatMap(({ tokens }) => (tokens ? countsBetween(...tokens) : []));
  const attention = kept("attention").length > 0;
  return {
    attention,
    promptAttention: attention && kept("promptAttention").length > 0,
    hadamard: kept("hadamard").length > 0,
    zaya: kept("zaya").length > 0,
    deltaNet: kept("deltaNet").length > 0,
    denseProducts: counts("denseProducts"),
    expertProducts: counts("expertProducts"),
  };
}

/** Such as `paged attention, dense products for 2 and 5 to 32 tokens`. */
export function describeSelection(selection: Selection): string {
  const { attention, promptAttention, hadamard, zaya, deltaNet, denseProducts, expertProducts } = selection;
  const products = (name: string, counts: number[]) => counts.length > 0 && `${name} for ${ranges(counts)} tokens`;
  const used = [
    attention && KERNEL_NAMES.attention,
    promptAttention && KERNEL_NAMES.promptAttention,
    products(KERNEL_NAMES.denseProducts, denseProducts),
    products(KERNEL_NAMES.expertProducts, expertProducts),
    deltaNet && KERNEL_NAMES.deltaNet,
    hadamard && KERNEL_NAMES.hadamard,
    zaya && KERNEL_NAMES.zaya,
  ];
  return used.filter(Boolean).join(", ") || "none";
}

function ranges(counts: number[]): string {
  const lasts = counts.filter((count) => !counts.includes(count + 1));
  const firsts = counts.filter((count) => !counts.includes(count - 1));
  return firsts.map((first, index) => (first === lasts[index] ? first : `${first} to ${lasts[index]}`)).join(" and ");
}
