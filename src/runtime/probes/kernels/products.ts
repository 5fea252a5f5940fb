import type { FeedForward, Operation } from "../../kernels/operations.ts";
import { countsBetween, NO_KERNELS, PROMPT_TOKENS, VARIANTS } from "../../kernels/selection.ts";
import { type Effort, type Probe, repeated, TIMED_BYTES } from "./probe.ts";
import { shareOf, type Weights } from "./weights.ts";

interface Range {
  tokens: [number, number];
  /** A count for each shader or tile in the range. */
  checked: number[];
  timed: number;
}

/**
 * Each range is timed at the token count where our kernel compares worst. Up to 32 tokens that is the lowest, since
 * llama.cpp's cost rises faster than ours. Beyond that it is the highest, since llama.cpp's cost hardly rises.
 */
const SHORT_RANGES: Range[] = [
  { tokens: [1, 1], checked: [1], timed: 1 },
  { tokens: [2, 2], checked: [2], timed: 2 },
  { tokens: [3, 4], checked: [3, 4], timed: 3 },
  { tokens: [5, 8], checked: [5, 6, 7], timed: 5 },
  { tokens: [9, 10], checked: [10], timed: 9 },
  { tokens: [11, 16], checked: [11], timed: 11 },
  { tokens: [17, 32], checked: [17], timed: 17 },
  { tokens: [33, 64], checked: [33, 64], timed: 64 },
  { tokens: [65, 128], checked: [128], timed: 128 },
];

/** At a first load, the model's rarer types are checked only with the shader for registers and the one for matrices. */
const CHECKED_FOR_ALL_TYPES = [1, 17];

/** Without matrix units, our products are seldom the quicker ones for more tokens than this. */
const MOST_WITHOUT_MATRICES = 10;

/** Types and shapes with a smaller share of the weights than these are not timed. */
const TIMED_SHARE = { type: 0.15, shape: 0.01 };

/** The lengths of a prompt's chunk whose cost is measured. */
const CHUNKS = [512, 1024, 2048, 4096];

/** With its norm's weights multiplied by this, a feed-forward network's activations reach 100,000, as Gemma's do. */
const OUTLIER_GAIN = 200;

/** The block size of every type of weights divides this number. */
const LARGEST_BLOCK = 256;

/** A prompt's tokens in a timed product: all those of a dense one, and those that an average expert gets. */
const TIMED_TOKENS = { dense: 512, expert: 128 };

/** The probes of dense products or of experts'. */
export function productProbes(weights: Weights, effort: Effort): Probe[] {
  const short = SHORT_RANGES.map((range) => shortProbe(weights, range, effort));
  return [...short, promptProbe(weights), ...(effort === "tune" ? shapeProbes(weights) : [])];
}

/** Times the feed-forward network for each length of a prompt's chunk. */
export function chunkProbes(weights: Weights): Probe[] {
  const { network, expertsShare } = timedNetwork(weights, weights.types[0] ?? "");
  return CHUNKS.map((chunk) => {
    const timed = [{ ...network, tokens: Math.max(PROMPT_TOKENS, Math.round(chunk * expertsShare)) }];
    return { ...emptyPromptProbe(weights), chunk, timed };
  });
}

/** Checks latent attention's matrices for each head, which are multiplied as experts are. */
export function headProbe(types: string[]): Probe {
  const checks = types.flatMap((type) =>
    [1, 20].map((tokens): Operation => ({ kind: "heads", type, width: 256, rows: 64, heads: 3, tokens })),
  );
  const ours = { ...NO_KERNELS, expertProducts: [1, 20] };
  return { kernel: "expertProducts", ours, theirs: NO_KERNELS, checks, timed: [] };
}

function probeOf({ choices }: Weights, tokens: [number, number]): Probe {
  const kernel = choices ? "expertProducts" : "denseProducts";
  const ours = { ...NO_KERNELS, [kernel]: countsBetween(...tokens) };
  return { kernel, tokens, ours, theirs: NO_KERNELS, checks: [], timed: [] };
}

/** A probe of the products of a whole prompt, to which the caller adds what is checked or timed. */
function emptyPromptProbe(weights: Weights): Probe {
  return { ...probeOf(weights, [PROMPT_TOKENS, PROMPT_TOKENS]), needsMatrices: true };
}

function shortProbe(weights: Weights, { tokens, checked, timed }: Range, effort: Effort): Probe {
  const { types, tensors } = weights;
  const checks = checked.flatMap((count) => {
    const everyType = effort === "tune" || CHECKED_FOR_ALL_TYPES.includes(count);
    return smallNetworks(weights, everyType ? types : types.slice(0, 1), count);
  });
  const probe = { ...probeOf(weights, tokens), checks };
  if (effort === "check") return { ...probe, needsMatrices: tokens[0] > MOST_WITHOUT_MATRICES };

  // Whole networks are timed, because our products and llama.cpp's fuse different operations.
  const common = types.filter((type, index) => index === 0 || shareOf(tensors, { type }) >= TIMED_SHARE.type);
  const networks = common.map((type) => timedNetwork(weights, type));
  const amount = networks.reduce((sum, { bytesOfToken }) => sum + bytesOfToken, 0);
  return {
    ...probe,
    timed: networks.map(({ network, bytes }) => repeated({ ...network, tokens: timed }, bytes)),
    work: timed === 1 ? { limit: "memory", amount } : undefined,
  };
}

function promptProbe(weights: Weights): Probe {
  // A dense product gets its largest tiles only where those fill the device.
  const sizes = weights.choices ? {} : { width: LARGEST_BLOCK, inner: 9 * LARGEST_BLOCK };
  const networks = smallNetworks(weights, weights.types, weights.choices ? 300 : 1000);
  const checks = networks.map((network) => ({ ...network, ...sizes }));
  return { ...emptyPromptProbe(weights), checks };
}

/** Times each variant for each of the model's types and shapes. */
function shapeProbes(weights: Weights): Probe[] {
  const { tensors, choices } = weights;
  const distinct = new Map(tensors.map((each) => [[each.type, each.width, each.rows, each.experts].join(), each]));
  return [...distinct.values()].flatMap(({ type, width, rows, experts: allExperts, bytes }) => {
    const shape = { type, width, rows, experts: allExperts };
    if (shareOf(tensors, shape) < TIMED_SHARE.shape) return [];
    const experts = choices ? fewerExperts(allExperts, choices, bytes) : 1;
    const tokens = choices
      ? Math.max(Math.floor((TIMED_TOKENS.expert * experts) / choices), PROMPT_TOKENS)
      : TIMED_TOKENS.dense;
    const product = { type, width, rows, tokens };
    const probe = emptyPromptProbe(weights);
    return {
      ...probe,
      shape,
      variants: VARIANTS.map((variant) => ({ ...probe.ours, productVariants: [{ ...shape, experts, variant }] })),
      timed: [choices ? { kind: "experts", ...product, experts, choices } : { kind: "dense", ...product, copies: 4 }],
      work: { limit: "matrices", amount: 2 * width * rows * tokens * (choices ?? 1) },
    };
  });
}

/** A network for each type, with all that a product can fuse, and one whose activations are beyond f16's range. */
function smallNetworks({ choices }: Weights, types: string[], tokens: number): FeedForward[] {
  const mixture = choices && { experts: choices + 2, choices, expertScales: true };
  const small = { kind: "feedForward", width: 512, inner: 256, tokens, biases: true, ...mixture } as const;
  // The CPU is the reference, but for Q5_1 and F16 weights it keeps a product's inputs, or sums of them, in f16. Those
  // would overflow here, so the down projection, which reads the large activations, has Q8_0 instead.
  const outlying = types.slice(0, 1).map((type) => ({ type, downType: /q5_1|^f16/.test(type) ? "q8_0" : type }));
  return [
    ...types.map((type) => ({ ...small, type })),
    ...outlying.map((each) => ({ ...small, ...each, gain: OUTLIER_GAIN })),
  ];
}

/** A network as wide as the type's largest matrix. It has fewer rows or experts if it would be needlessly large. */
function timedNetwork({ tensors, choices }: Weights, type: string) {
  const [largest] = tensors.filter((each) => each.type === type).sort((a, b) => b.bytes - a.bytes);
  if (!largest) throw new Error(`no layer has weights in ${type}`);
  const [ownWidth, ownInner] = largest.isDown ? [largest.rows, largest.width] : [largest.width, largest.rows];
  const width = inWholeBlocks(ownWidth);
  const inner = inWholeBlocks(choices ? ownInner : ownInner * Math.min(1, TIMED_BYTES / (3 * largest.bytes)));
  const experts = choices && fewerExperts(largest.experts, choices, 3 * largest.bytes);
  const expertBytes = ((3 * largest.bytes) / largest.experts) * ((width * inner) / (ownWidth * ownInner));
  return {
    network: { kind: "feedForward", type, width, inner, experts, choices } as const,
    bytes: expertBytes * (experts ?? 1),
    bytesOfToken: expertBytes * (choices ?? 1),
    expertsShare: (experts ?? 1) / largest.experts,
  };
}

/** How many of `experts`, which take `bytes` in all, are enough to overflow a GPU's caches. */
function fewerExperts(experts: number, choices: number, bytes: number): number {
  return Math.min(experts, Math.max(Math.ceil((experts * TIMED_BYTES) / bytes), 2 * choices));
}

function inWholeBlocks(weights: number): number {
  return LARGEST_BLOCK * Math.ceil(weights / LARGEST_BLOCK);
}
