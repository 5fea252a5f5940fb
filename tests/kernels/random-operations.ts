import type { Random } from "../../src/common/support/random.ts";
import {
  type Attention,
  type AttentionChunk,
  causalChunk,
  type DeltaLayer,
  type DenseProduct,
  type FeedForward,
  type Operation,
  type SparseAttention,
  type ZayaStep,
} from "../../src/runtime/kernels/operations.ts";
import { PRODUCT_TYPES, PROMPT_TOKENS } from "../../src/runtime/kernels/selection.ts";
import { DELTA_HEAD_SIZES } from "../../src/runtime/probes/kernels/delta-net.ts";
import { ZAYA_MATRIX_TYPES } from "../../src/runtime/probes/kernels/zaya-steps.ts";

/** Key and value sizes of real models. The last is multi-head latent attention's. */
const HEAD_SIZES = [
  [64, 64],
  [96, 96],
  [128, 128],
  [128, 128],
  [192, 128],
  [256, 256],
  [512, 512],
  [576, 512],
];
const CACHE_TYPES = ["f16", "q8_0", "q4_0"];

/** Only a real GPU has products for prompts. */
const MOST_TOKENS = process.env.ON_GPU ? 700 : PROMPT_TOKENS - 1;

const between = (random: Random, least: number, most: number) => least + random.below(most - least + 1);
const oneOf = <T>(random: Random, choices: readonly T[]) => choices[random.below(choices.length)];
const oneIn = (random: Random, count: number) => random.below(count) === 0;

/** Decodes, drafts and prompts in one batch. Some share a prefix, some have a window, and their cells are out of order. */
function randomChunks(random: Random): { chunks: AttentionChunk[]; end: number } {
  let end = 0;
  const take = (count: number): [number, number] => {
    end += count + between(random, 1, 20);
    return [end - count, count];
  };
  const prefix = take(between(random, 1, 400));
  const chunks = Array.from({ length: between(random, 1, 5) }, () => {
    const tokens = oneOf(random, [1, 1, between(random, 2, 9), between(random, 10, 150)]);
    const own = Array.from({ length: between(random, 1, 3) }, () => take(tokens + random.below(150))).reverse();
    const window = oneIn(random, 3) ? between(random, 5, 200) : Infinity;
    return causalChunk(oneIn(random, 2) ? [prefix, ...own] : own, tokens, window);
  });
  return { chunks, end };
}

export function randomAttention(random: Random): Attention {
  const [keySize, valueSize] = oneOf(random, HEAD_SIZES);
  const kvHeads = between(random, 1, 3);
  const { chunks, end } = randomChunks(random);
  const [keyType, latent] = [oneOf(random, CACHE_TYPES), keySize > valueSize && oneIn(random, 2)];
  return {
    kind: "attention",
    heads: kvHeads * oneOf(random, [1, 2, 3, 4, 8]),
    kvHeads,
    keySize,
    valueSize,
    keyType,
    valueType: latent ? keyType : oneOf(random, CACHE_TYPES),
    latent,
    poolCells: 256 * Math.ceil(end / 256),
    chunks,
    sinks: oneIn(random, 4),
    softcap: oneIn(random, 4) ? 20 : 0,
    rotationBlock: oneOf(random, [0, 0, 32, valueSize % 64 === 0 ? 64 : 0]),
  };
}

/** Some sequences are shorter than the budget, and some have more blocks than a workgroup has threads. */
export function randomSparseAttention(random: Random): SparseAttention {
  const [kvHeads, size, keyType] = [between(random, 1, 2), oneOf(random, [64, 128]), oneOf(random, CACHE_TYPES)];
  const chunks = Array.from({ length: between(random, 1, 3) }, (): [number, number] => {
    const tokens = oneOf(random, [1, between(random, 2, 9), between(random, 10, 90)]);
    return [tokens + random.below(oneOf(random, [1, 100, 1500, 6000])), tokens];
  });
  return {
    kind: "sparseAttention",
    ...{ heads: kvHeads * oneOf(random, [1, 12, 32]), kvHeads, keySize: size, valueSize: size },
    ...{ keyType, valueType: keyType, latent: oneIn(random, 2), sinks: oneIn(random, 2) },
    indexer: { heads: oneOf(random, [3, 4, 32]), headSize: oneOf(random, [32, 128]), weighted: oneIn(random, 2) },
    ...{ budget: between(random, 1, 40), block: oneOf(random, [1, 4]), chunks },
  };
}

const someTypes = (random: Random, most: number) =>
  Array.from({ length: random.below(most + 1) }, () => oneOf(random, PRODUCT_TYPES));

/** A length that a row of each of these types can have. */
function widthFor(random: Random, types: string[], most: number): number {
  const block = types.some((type) => /K|xs|iq3/.test(type)) ? 256 : 32;
  return block * between(random, 1, most / block);
}

function randomProduct(random: Random, index: number, otherTypes: string[] = []) {
  const type = PRODUCT_TYPES[index % PRODUCT_TYPES.length];
  const tokens = between(random, 1, oneOf(random, [2, 32, MOST_TOKENS]));
  // Tiles need rows in fours.
  const rows = oneIn(random, 2) ? between(random, 1, 150) : 4 * between(random, 1, 80);
  return { type, width: widthFor(random, [type, ...otherTypes], 2304), rows, tokens };
}

function randomDense(random: Random, index: number): DenseProduct {
  const otherTypes = someTypes(random, 2);
  const product = randomProduct(random, index, otherTypes);
  const besideTypes = [...otherTypes, ...Array(oneOf(random, [0, 1, 4])).fill(product.type)];
  const add = oneOf(random, [undefined, "bias", "residual"] as const);
  return { kind: "dense", ...product, besideTypes, add, sigmoidGate: oneIn(random, 3) };
}

function randomFeedForward(random: Random, index: number): FeedForward {
  const type = PRODUCT_TYPES[index % PRODUCT_TYPES.length];
  const [upType, downType] = [oneIn(random, 4) ? oneOf(random, PRODUCT_TYPES) : type, oneOf(random, PRODUCT_TYPES)];
  const mixture = { experts: oneOf(random, [4, 16]), choices: between(random, 1, 4) };
  return {
    kind: "feedForward",
    ...{ type, upType, downType },
    width: widthFor(random, [type, upType], 1024),
    inner: widthFor(random, [downType], 768),
    tokens: oneOf(random, [1, 1, between(random, 2, 10), between(random, 11, MOST_TOKENS / 2)]),
    activation: oneOf(random, ["swiglu", "geglu", "swigluOai", "swigluClamp"] as const),
    biases: oneIn(random, 2),
    merged: oneIn(random, 3),
    ...(oneIn(random, 2) && { ...mixture, expertScales: oneIn(random, 3), sharedExpert: oneIn(random, 2) }),
  };
}

export function randomDeltaLayer(random: Random): DeltaLayer {
  const keyHeads = between(random, 1, 2);
  const tokens = oneOf(random, [1, 2, between(random, 3, 31), between(random, 32, 70)]);
  const drafts = oneIn(random, 4) ? 0 : random.below(tokens);
  return {
    kind: "deltaNet",
    ...{ headSize: oneOf(random, DELTA_HEAD_SIZES), keyHeads, valueHeads: keyHeads * between(random, 1, 3) },
    ...{ sequences: oneOf(random, [1, 2, 8]), tokens, drafts, accepted: random.below(drafts + 1) },
    sigmoidGates: oneIn(random, 2),
    checkpoint: oneIn(random, 2) ? 0 : random.below(tokens - drafts),
  };
}

function randomZayaStep(random: Random, index: number): ZayaStep {
  const type = ZAYA_MATRIX_TYPES[Math.floor(index / 3) % ZAYA_MATRIX_TYPES.length];
  const [sequences, kvHeads] = [between(random, 1, 4), between(random, 1, 4)];
  const common = { kind: "zaya", tokens: sequences * between(random, 1, 8) } as const;
  const heads = { heads: kvHeads * between(random, 1, 4), kvHeads, headSize: oneOf(random, [32, 72, 128]) };
  const router = {
    stateSize: oneOf(random, [32, 72, 256]),
    experts: between(random, 1, 16),
    carries: oneIn(random, 2),
  };
  const steps: ZayaStep[] = [
    { ...common, step: "merge", width: 4 * between(random, 1, 700) },
    { ...common, step: "convolution", type, ...heads, sequences },
    { ...common, step: "router", type, ...router },
  ];
  return steps[index % steps.length];
}

/** For each kind of operation, the `index`-th of a series. The products take the types in turn. */
export const RANDOM_OPERATIONS: Record<
  Exclude<Operation["kind"], "matrixLoop">,
  (random: Random, index: number) => Operation
> = {
  attention: randomAttention,
  dense: randomDense,
  feedForward: randomFeedForward,
  deltaNet: (random) => {
    const layer = randomDeltaLayer(random);
    const types = (layer.valueHeads * layer.headSize) % 256 === 0 ? ["q4_K", "q6_K"] : ["q8_0"];
    // After two steps the values have such outliers that the CPU's product, whose inputs have 8 bits, is too coarse.
    return oneIn(random, 2) ? layer : { ...layer, drafts: 0, outputType: oneOf(random, types) };
  },
  experts: (random, index) => ({
    kind: "experts",
    ...randomProduct(random, index),
    experts: oneOf(random, [4, 8, 32]),
    choices: between(random, 1, 4),
    down: oneIn(random, 2),
    skips: oneIn(random, 4),
  }),
  heads: (random, index) => ({ kind: "heads", ...randomProduct(random, index), heads: between(random, 2, 5) }),
  rotation: (random, index) => ({
    kind: "rotation",
    before: (["none", "norm", "swiglu"] as const)[index % 3],
    width: 32 * between(random, 1, 130),
    tokens: between(random, 1, 40),
  }),
  rotatedStore: (random, index) => {
    const block = [64, 128, 256, 512][index % 4];
    const sizes = { block, width: block * between(random, 1, 9), tokens: between(random, 1, 40) };
    return { kind: "rotatedStore", type: oneOf(random, ["q8_0", "q4_0"]), ...sizes };
  },
  sparseAttention: randomSparseAttention,
  streams: (random, index) => ({
    kind: "streams",
    connection: index % 2 === 0 ? "gated" : "mixed",
    type: oneOf(random, ["f32", "f16", "bf16"]),
    width: 32 * between(random, 1, 40),
    tokens: between(random, 1, oneOf(random, [2, 32, MOST_TOKENS])),
  }),
  zaya: randomZayaStep,
};
