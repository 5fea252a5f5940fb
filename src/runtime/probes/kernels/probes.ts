import type { ModelSettings } from "../../../common/inference/settings.ts";
import { MiB } from "../../../common/support/units.ts";
import type { Gguf, GgufTensor } from "../../../models/gguf/read.ts";
import { isHadamardRotated } from "../../../models/hadamard/stamp.ts";
import { attentionHeads } from "../../../models/heads.ts";
import {
  type AttentionChunk,
  causalChunk,
  type DeltaHeads,
  type Heads,
  type Operation,
} from "../../kernels/operations.ts";
import { countsBetween, NO_KERNELS, PRODUCT_TYPES, type Selection } from "../../kernels/selection.ts";
import { deltaHeads } from "./delta-net.ts";
import type { Candidate } from "./measurements.ts";
import { zayaSteps } from "./zaya-steps.ts";

/** A comparison of one of our kernels with what would run in its place. */
export interface Probe extends Candidate {
  ours: Selection;
  theirs: Selection;
  /** Small operations, whose results must agree. */
  checks: Operation[];
  /** Small operations with activations beyond f16's range. The CPU judges those, since llama.cpp's shaders can overflow. */
  outliers?: Operation[];
  /** Operations of the model's own size, whose times are added up. */
  timed: Operation[];
}

type CacheTypes = Pick<ModelSettings, "cacheTypeK" | "cacheTypeV">;

/**
 * Each range is timed at the token count where our kernel compares worst. Up to 32 tokens that is the lowest, since
 * llama.cpp's cost rises faster than ours. Beyond that it is the highest, since llama.cpp's cost hardly rises.
 */
const TOKEN_RANGES: { tokens: [number, number]; timed: number }[] = [
  { tokens: [1, 1], timed: 1 },
  { tokens: [2, 2], timed: 2 },
  { tokens: [3, 4], timed: 3 },
  { tokens: [5, 8], timed: 5 },
  { tokens: [9, 16], timed: 9 },
  { tokens: [17, 32], timed: 17 },
  { tokens: [33, 48], timed: 48 },
  { tokens: [49, 64], timed: 64 },
  { tokens: [65, 96], timed: 96 },
  { tokens: [97, 128], timed: 128 },
];

/** The operands of a timed operation are repeated up to this size, so that they do not fit in a GPU's caches. */
const TIMED_BYTES = 192 * MiB;
const MOST_COPIES = 32;

/** With its norm's weights multiplied by this, a feed-forward network's activations reach 100,000, as Gemma's do. */
const OUTLIER_GAIN = 200;

/** The block size of every type of weights divides this number. */
const LARGEST_BLOCK = 256;

/** The probes for a model. The shapes of `others` that run beside it, such as a drafter, are checked too. */
export function probesFor(model: Gguf, others: Gguf[], cache: CacheTypes): Probe[] {
  const all = [model, ...others];
  const heads = all.flatMap(({ metadata }) => attentionHeads(metadata));
  const tensors = all.flatMap((each) => each.tensors);
  const choices = model.metadata.number(`${model.metadata.string("general.architecture")}.expert_used_count`) ?? 1;
  return [
    ...attentionProbes(heads, cache),
    ...productProbes(model.tensors.filter(isDense), tensors.filter(isDense)),
    ...productProbes(model.tensors.filter(isExperts), tensors.filter(isExperts), choices),
    ...deltaNetProbes(all.flatMap(deltaHeads)),
    ...(all.some(isHadamardRotated) ? [rotationProbe()] : []),
    ...zayaProbes(all.flatMap(zayaSteps)),
  ];
}

function attentionProbes(shapes: Heads[], { cacheTypeK, cacheTypeV }: CacheTypes): Probe[] {
  const [main] = shapes;
  if (!main) return [];
  const over = (heads: Heads, poolCells: number, chunks: AttentionChunk[]): Operation => ({
    kind: "attention",
    ...heads,
    keyType: cacheTypeK,
    valueType: cacheTypeV,
    poolCells,
    chunks,
  });
  const own = (first: number, cells: number, tokens: number) => causalChunk([[first, cells]], tokens);
  // Decodes that share a prefix, a draft with a sliding window, and a prompt, with their cells out of order.
  const afterPrefix = (first: number, cells: number): AttentionChunk["extents"] => [
    [700, 300],
    [first, cells],
  ];
  const mixed = [
    ...[0, 50, 100].map((first) => causalChunk(afterPrefix(first, 40), 1)),
    causalChunk(afterPrefix(150, 90), 9, 200),
    causalChunk(afterPrefix(300, 200), 130),
  ];
  const checks = shapes.map((heads) => over(heads, 1024, mixed));
  const timed = (cells: number, chunks: AttentionChunk[]) =>
    repeated(over(main, cells, chunks), cells * main.kvHeads * (main.keySize + main.valueSize));
  const paged = { ...NO_KERNELS, attention: true };
  const streams = [0, 1, 2, 3].map((index) => own(2048 * index, 2048, 1));
  return [
    {
      kernel: "attention",
      ours: paged,
      theirs: NO_KERNELS,
      checks,
      timed: [timed(8192, [own(0, 8192, 1)]), timed(8192, streams)],
    },
    {
      kernel: "promptAttention",
      ours: { ...paged, promptAttention: true },
      theirs: paged,
      checks,
      timed: [{ ...over(main, 8192, [own(0, 8192, 512)]), copies: 2 }],
    },
  ];
}

/**
 * Each type of weights is checked. What is timed is a whole feed-forward network with the model's largest matrix,
 * because our products and llama.cpp's fuse different operations. For experts, `choices` is how many a token uses.
 */
function productProbes(own: GgufTensor[], all: GgufTensor[], choices?: number): Probe[] {
  const [largest] = own.filter(({ name }) => name.startsWith("blk.")).sort((a, b) => b.bytes - a.bytes);
  if (!largest) return [];
  const [columns = 0, rows = 0, allExperts = 1] = largest.shape;
  const [width = 0, allInner = 0] = largest.name.includes("ffn_down") ? [rows, columns] : [columns, rows];
  const share = Math.min(1, TIMED_BYTES / (3 * largest.bytes));
  const experts = choices && Math.max(Math.ceil(share * allExperts), Math.min(allExperts, 2 * choices));
  const inner = inWholeBlocks(choices ? allInner : share * allInner);
  const sizes = { width: inWholeBlocks(width), inner, experts, choices };
  const small = { width: 512, inner: 256, experts: choices && choices + 2, choices, biases: true };
  const kernel = choices ? "expertProducts" : "denseProducts";
  const types = [...new Set(all.map(productType))];
  const mainType = productType(largest);
  // The CPU's own product with Q5_1 overflows, since it keeps the sums of its inputs in f16.
  const outlying = { ...small, type: mainType, downType: mainType === "q5_1" ? "q8_0" : mainType, gain: OUTLIER_GAIN };
  return TOKEN_RANGES.map(({ tokens, timed }) => {
    const network = { kind: "feedForward", tokens: timed } as const;
    return {
      kernel,
      tokens,
      ours: { ...NO_KERNELS, [kernel]: countsBetween(...tokens) },
      theirs: NO_KERNELS,
      checks: types.map((type) => ({ ...network, type, ...small })),
      outliers: [{ ...network, ...outlying }],
      timed: [repeated({ ...network, type: mainType, ...sizes }, 3 * share * largest.bytes)],
    };
  });
}

function inWholeBlocks(weights: number): number {
  return LARGEST_BLOCK * Math.ceil(weights / LARGEST_BLOCK);
}

function deltaNetProbes(shapes: DeltaHeads[]): Probe[] {
  const [main] = shapes;
  if (!main) return [];
  const checks = shapes.flatMap((heads): Operation[] => [
    { kind: "deltaNet", ...heads, sequences: 2, tokens: 1 },
    { kind: "deltaNet", ...heads, sequences: 1, tokens: 12, drafts: 10, accepted: 5 },
  ]);
  const timed = [1, 64].map((tokens): Operation => ({ kind: "deltaNet", ...main, sequences: 1, tokens, copies: 8 }));
  return [{ kernel: "deltaNet", ours: { ...NO_KERNELS, deltaNet: true }, theirs: NO_KERNELS, checks, timed }];
}

function rotationProbe(): Probe {
  const checks = (["none", "norm", "swiglu"] as const).map(
    (before): Operation => ({ kind: "rotation", before, width: 4096, tokens: 4 }),
  );
  const timed = checks.map((operation) => ({ ...operation, copies: MOST_COPIES }));
  return { kernel: "hadamard", ours: { ...NO_KERNELS, hadamard: true }, theirs: NO_KERNELS, checks, timed };
}

function zayaProbes(checks: Operation[]): Probe[] {
  if (checks.length === 0) return [];
  const timed = checks.map((operation) => ({ ...operation, copies: MOST_COPIES / 2 }));
  return [{ kernel: "zaya", ours: { ...NO_KERNELS, zaya: true }, theirs: NO_KERNELS, checks, timed }];
}

function repeated(operation: Operation, bytes: number): Operation {
  return { ...operation, copies: Math.min(Math.ceil(TIMED_BYTES / bytes), MOST_COPIES) };
}

/** ggml's name for the tensor's type, or nothing if our products cannot read it. */
function productType({ type }: GgufTensor): string {
  return PRODUCT_TYPES.find((name) => name.toUpperCase() === type) ?? "";
}

function isDense(tensor: GgufTensor): boolean {
  return productType(tensor) !== "" && (tensor.shape[2] ?? 1) === 1;
}

function isExperts(tensor: GgufTensor): boolean {
  return productType(tensor) !== "" && tensor.name.includes("_exps.");
}
