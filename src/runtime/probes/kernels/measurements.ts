import { type Static, Type } from "@sinclair/typebox";
import { countsBetween, type Kernel, PROMPT_TOKENS, type Selection, UPSTREAM } from "../../kernels/selection.ts";

export const KERNEL_NAMES: Record<Kernel, string> = {
  attention: "paged attention",
  promptAttention: "prompt attention",
  denseProducts: "dense products",
  expertProducts: "expert products",
  deltaNet: "delta net",
  sparseAttention: "sparse attention",
  streams: "hyper-connections",
  hadamard: "Hadamard rotation",
  zaya: "ZAYA's steps",
};

/** The bytes that a device can read in a second, and the floating-point operations that its matrix units can do. */
const DeviceLimits = Type.Partial(Type.Object({ memory: Type.Number(), matrices: Type.Number() }));
export type DeviceLimits = Static<typeof DeviceLimits>;

const Candidate = Type.Object({
  kernel: Type.KeyOf(Type.Const(KERNEL_NAMES)),
  /** A product is judged for each range of token counts. */
  tokens: Type.Optional(Type.Tuple([Type.Integer({ minimum: 1 }), Type.Integer({ maximum: PROMPT_TOKENS })])),
  /** The weights, or the attention heads, for which a variant is chosen. */
  shape: Type.Optional(
    Type.Object({ type: Type.String(), width: Type.Integer(), rows: Type.Integer(), experts: Type.Integer() }),
  ),
  keySize: Type.Optional(Type.Integer()),
  /** The length of the prompt's chunk that is timed, where the question is which length costs least. */
  chunk: Type.Optional(Type.Integer()),
  /** The bytes that the timed operations read or the floating-point operations that they do, whichever limits them. */
  work: Type.Optional(Type.Object({ limit: Type.KeyOf(DeviceLimits), amount: Type.Number() })),
});
export type Candidate = Static<typeof Candidate>;

const Finding = Type.Object({
  /** The time of llama.cpp's kernel divided by that of ours. It is set only if ours was right, and was timed. */
  speedUp: Type.Optional(Type.Number()),
  seconds: Type.Optional(Type.Number()),
  /** Set if a variant was quicker than the default. The times are then that variant's. */
  variant: Type.Optional(Type.Integer({ minimum: 0 })),
  /** Set if the times were too unsteady to rely on. */
  busy: Type.Optional(Type.Literal(true)),
  fault: Type.Optional(Type.String()),
});
export type Finding = Static<typeof Finding>;

/** How one kernel did in its probe. */
const Measurement = Type.Composite([Candidate, Finding]);
export type Measurement = Static<typeof Measurement>;

/** The evidence of a verdict on a device's kernels. `lost` says that a prober crashed or hung. */
export const KernelEvidence = Type.Object({
  measurements: Type.Array(Measurement),
  lost: Type.Boolean(),
  /** Set if kernels were timed. */
  limits: Type.Optional(DeviceLimits),
});
export type KernelEvidence = Static<typeof KernelEvidence>;

/** Whether a kernel, or the one that it builds on, has failed at any size. */
export function isFaulty(kernel: Kernel, measurements: Measurement[]): boolean {
  const faulty = measurements.some((each) => each.kernel === kernel && each.fault !== undefined);
  return faulty || (kernel === "promptAttention" && isFaulty("attention", measurements));
}

/** A prompt's product is timed without the operations that ours would fuse, so it is kept even if a little slower. */
const LEAST_UNFUSED_SPEED_UP = 0.9;

/** A chunk is as short as it can be while a token costs at most this many times the least. */
const CHUNK_COST_MARGIN = 1.05;

/** Those of our kernels that were right and, if they were timed, no slower than llama.cpp's. */
export function selectionOf(measurements: Measurement[]): Selection {
  const sound = measurements.filter(({ kernel, chunk }) => !chunk && !isFaulty(kernel, measurements));
  const kept = (kernel: Kernel) =>
    sound.filter((each) => each.kernel === kernel && !each.shape && (each.speedUp ?? 1) >= 1);
  const counts = (kernel: Kernel) => kept(kernel).flatMap(({ tokens }) => (tokens ? countsBetween(...tokens) : []));
  const attention = kept("attention").length > 0;
  return {
    attention,
    promptAttention: attention && kept("promptAttention").length > 0,
    hadamard: kept("hadamard").length > 0,
    zaya: kept("zaya").length > 0,
    deltaNet: kept("deltaNet").length > 0,
    sparseAttention: kept("sparseAttention").length > 0,
    streams: kept("streams").length > 0,
    denseProducts: counts("denseProducts"),
    expertProducts: counts("expertProducts"),
    productVariants: sound.flatMap(({ shape, speedUp = 1, variant: quickest }) => {
      const variant = speedUp < LEAST_UNFUSED_SPEED_UP ? UPSTREAM : quickest;
      return shape && variant !== undefined ? [{ ...shape, variant }] : [];
    }),
    attentionVariants: sound.flatMap(({ keySize, variant }) =>
      keySize && variant !== undefined ? [{ keySize, variant }] : [],
    ),
  };
}

/** The shortest chunk of a prompt whose tokens cost hardly more than in any other, if chunks were timed. */
export function cheapestChunk(measurements: Measurement[]): number | undefined {
  const costs = measurements.flatMap(({ chunk, seconds }) =>
    chunk && seconds ? [{ chunk, cost: seconds / chunk }] : [],
  );
  const least = Math.min(...costs.map(({ cost }) => cost));
  return costs.find(({ cost }) => cost <= CHUNK_COST_MARGIN * least)?.chunk;
}

/** Such as `paged attention, dense products for 2 and 5 to 32 tokens`. */
export function describeSelection(selection: Selection): string {
  const described = (kernel: Kernel) => {
    const used = selection[kernel];
    if (typeof used === "boolean") return used && KERNEL_NAMES[kernel];
    return used.length > 0 && `${KERNEL_NAMES[kernel]} for ${ranges(used)} tokens`;
  };
  return (Object.keys(KERNEL_NAMES) as Kernel[]).map(described).filter(Boolean).join(", ") || "none";
}

function ranges(counts: number[]): string {
  const lasts = counts.filter((count) => !counts.includes(count + 1));
  const firsts = counts.filter((count) => !counts.includes(count - 1));
  const range = (first: number, last?: number) =>
    last === PROMPT_TOKENS ? `${first} or more` : first === last ? first : `${first} to ${last}`;
  return firsts.map((first, index) => range(first, lasts[index])).join(" and ");
}
