import {
  type Attention,
  type AttentionChunk,
  causalChunk,
  type Operation,
  type ZayaStep,
} from "../../src/runtime/kernels/operations.ts";
import { MOST_PRODUCT_TOKENS, PRODUCT_TYPES } from "../../src/runtime/kernels/selection.ts";
import type { Random } from "../../src/support/random.ts";
import { ZAYA_MATRIX_TYPES } from "../../src/warmup/kernels/zaya-steps.ts";

/** Key and value sizes of real models. The last is multi-head latent attention's. */
const HEAD_SIZES = [
  [64, 64],
  [96, 96],
  [128, 128],
  [128, 128],
  [192, 128],
  [256, 256],
  [576, 512],
];
const CACHE_TYPES = ["f16", "q8_0", "q4_0"];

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
  return {
    kind: "attention",
    heads: kvHeads * oneOf(random, [1, 2, 3, 4, 8]),
    kvHeads,
    keySize,
    valueSize,
    keyType: oneOf(random, CACHE_TYPES),
    valueType: oneOf(random, CACHE_TYPES),
    poolCells: 256 * Math.ceil(end / 256),
    chunks,
    sinks: oneIn(random, 4),
    softcap: oneIn(random, 4) ? 20 : 0,
    rotate: oneIn(random, 4),
  };
}

function randomProduct(random: Random, index: number) {
  const type = PRODUCT_TYPES[index % PRODUCT_TYPES.length];
  const width = type.endsWith("K") ? 256 * between(random, 1, 9) : 32 * between(random, 1, 70);
  const tokens = between(random, 1, oneOf(random, [2, 32, MOST_PRODUCT_TOKENS]));
  return { type, width, rows: between(random, 1, 150), tokens };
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
export const RANDOM_OPERATIONS: Record<Operation["kind"], (random: Random, index: number) => Operation> = {
  attention: randomAttention,
  dense: (random, index) => ({
    kind: "dense",
    ...randomProduct(random, index),
    add: oneOf(random, [undefined, "bias", "residual"] as const),
  }),
  experts: (random, index) => ({
    kind: "experts",
    ...randomProduct(random, index),
    experts: oneOf(random, [4, 8, 32]),
    choices: between(random, 1, 4),
    down: oneIn(random, 2),
  }),
  rotation: (random, index) => ({
    kind: "rotation",
    before: (["none", "norm", "swiglu"] as const)[index % 3],
    width: 32 * between(random, 1, 130),
    tokens: between(random, 1, 40),
  }),
  zaya: randomZayaStep,
};
