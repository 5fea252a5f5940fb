import { qwen2AudioProjector } from "./audio.ts";
import { bert } from "./bert.ts";
import type { Blueprint } from "./blueprint.ts";
import { deepseek2, type LatentSize } from "./deepseek2.ts";
import { type DeepSeek4Size, deepseek4 } from "./deepseek4.ts";
import { type FlashNextSize, flashNext } from "./flash-next.ts";
import { type Gemma4Size, gemma4 } from "./gemma4.ts";
import { gptOss } from "./gpt-oss.ts";
import { laya } from "./laya.ts";
import { DYNAMIC_Q4_K_XL, except, type Mix, Q4_K_M, smallExperts } from "./mixes.ts";
import type { WeightType } from "./noise.ts";
import {
  DEEPSEEK4_FLASH,
  DEEPSEEK4_TOKENS,
  GEMMA4_26B,
  GEMMA4_31B,
  GEMMA4_TOKENS,
  GLM47_FLASH,
  GLM47_TOKENS,
  GPT_OSS_20B,
  GPT_OSS_TOKENS,
  QWEN35_TOKENS,
  QWEN36_35B,
  QWEN38_27B,
  QWEN38_FLASH_NEXT,
} from "./published.ts";
import { qwen35 } from "./qwen35.ts";
import { mamba2 } from "./recurrent.ts";
import { dflash, gemma3, qwen3, type Size } from "./transformer.ts";
import { deepseek4Projector, gemma3Projector, qwen3vl, qwen3vlProjector } from "./vision.ts";
import { MARKERS } from "./vocabulary.ts";
import { zamba2, zaya } from "./zyphra.ts";

export interface Shape {
  /** Set for a real model's size, which is for timing. The other shapes are small, for tests. */
  real?: {
    layers: number;
    /** The size that a smaller vocabulary is padded to. */
    tokens?: number;
  };
  /** The type of its matrices, unless another is asked for. By default F32. */
  type?: WeightType | Mix;
  /** Tokens that the architecture needs, under GGUF's names (and spelling) for their roles. */
  roles?: Record<string, string>;
  /** Only a real model's shape uses `layers`, whose default is that model's own depth. */
  blueprint(tokens: number, layers?: number): Blueprint;
}

/** The smallest sizes that every quantization and flash attention accept, with outputs that depend on the context. */
const TINY = {
  layers: 2,
  width: 256,
  feedForward: 256,
  heads: 4,
  kvHeads: 2,
  headSize: 64,
  focus: 2.5,
  confidence: 3,
};

const TINY_EXPERTS = { count: 4, used: 2 };
const TINY_GEMMA4: Gemma4Size = { ...TINY, window: 32, period: 2, global: { kvHeads: 1, headSize: 128 } };
const TINY_LATENT: LatentSize = {
  ...TINY,
  kvHeads: 1,
  headSize: 320,
  experts: TINY_EXPERTS,
  denseFeedForward: 512,
  queryRank: 256,
};

/** Both read only a part of a prompt of 100 tokens. With few heads, many of an indexer's scores would tie at zero. */
const TINY_INDEXER = { heads: 32, headSize: 128 };
export const TINY_FLASH_NEXT: FlashNextSize = {
  ...TINY,
  experts: TINY_EXPERTS,
  streamRank: 64,
  indexer: { ...TINY_INDEXER, chosen: 64 },
  ngrams: { layer: 0, rowsPerLayer: 4000 },
};
export const TINY_DEEPSEEK4: DeepSeek4Size = {
  ...TINY,
  layers: 3,
  kvHeads: 1,
  headSize: 256,
  experts: TINY_EXPERTS,
  queryRank: 64,
  output: { groups: 2, rank: 128 },
  window: 32,
  indexer: { ...TINY_INDEXER, chosen: 16 },
  plainLayers: 1,
  hashedLayers: 1,
};

/** The narrowest matrices that can be quantized, for shapes with a real model's state but almost no computation. */
const THIN = {
  width: 32,
  feedForward: 32,
  tied: false,
  embeddingSize: 12,
  focus: TINY.focus,
  confidence: TINY.confidence,
};

type RealSize = Omit<Size, "headSize" | "focus" | "confidence"> & { headSize?: number };

/** A real model's size in Q4_0. */
function real(size: RealSize, blueprint = qwen3): Shape {
  return {
    real: { layers: size.layers },
    type: "Q4_0",
    blueprint: (tokens, layers = size.layers) =>
      blueprint({ headSize: 128, ...size, layers, focus: 1, confidence: 1 }, tokens),
  };
}

/** A real model as it is published: its size, the size of its vocabulary, and its file's mix of types. */
function published<Own extends Size>(
  size: Own,
  tokens: number,
  mix: Mix,
  blueprint: (size: Own, tokens: number) => Blueprint,
): Shape {
  return {
    real: { layers: size.layers, tokens },
    type: mix,
    // The layers' outputs add up like a random walk. Scaling the embedding by √layers keeps its share of the hidden
    // state the same at any depth.
    blueprint: (count, layers = size.layers) =>
      blueprint({ ...size, layers, embeddingSize: 1.5 * Math.sqrt(layers) }, count),
  };
}

const QWEN3_8B = { layers: 36, width: 4096, feedForward: 12288, heads: 32, kvHeads: 8 };
const QWEN3_VL_2B = { layers: 28, width: 2048, feedForward: 6144, heads: 16, kvHeads: 8, tied: true };
const QWEN3_VL_VISION = { width: 1024, feedForward: 4096, heads: 16, patch: 16, image: 768 };
const BERT_BASE = { layers: 12, width: 768, feedForward: 3072, heads: 12, kvHeads: 12 };
const ZAYA1_8B = { layers: 40, width: 2048, feedForward: 2048, heads: 8, kvHeads: 2, tied: true };

const FLASH_NEXT_MIX = except(smallExperts("Q4_K_M", "Q4_K", "Q5_1"), [/indexer/, "BF16"], [/per_layer/, "IQ4_NL"]);
const DEEPSEEK4_MIX = except(smallExperts("IQ2_XXS", "IQ2_XXS", "Q2_K"), [/hc_|compressor|indexer/, "F16"]);

export const SHAPES = {
  dense: { blueprint: (tokens) => qwen3(TINY, tokens) },
  moe: { blueprint: (tokens) => qwen3({ ...TINY, experts: TINY_EXPERTS }, tokens) },
  sliding: { blueprint: (tokens) => gemma3(TINY, tokens, 32) },
  hybrid: { blueprint: (tokens) => qwen35(TINY, tokens) },
  recurrent: { blueprint: (tokens) => mamba2(TINY, tokens) },
  zaya: { blueprint: (tokens) => zaya(TINY, tokens, 4, 64) },
  zamba2: { blueprint: (tokens) => zamba2({ ...TINY, layers: 3 }, tokens, 1) },
  "hybrid-moe": { blueprint: (tokens) => qwen35({ ...TINY, experts: TINY_EXPERTS }, tokens) },
  "gpt-oss": { blueprint: (tokens) => gptOss({ ...TINY, experts: TINY_EXPERTS }, tokens, 32) },
  gemma4: { blueprint: (tokens) => gemma4(TINY_GEMMA4, tokens) },
  "gemma4-moe": {
    blueprint: (tokens) => gemma4({ ...TINY_GEMMA4, experts: { ...TINY_EXPERTS, feedForward: 256 } }, tokens),
  },
  latent: { blueprint: (tokens) => deepseek2(TINY_LATENT, tokens) },
  "flash-next": { blueprint: (tokens) => flashNext(TINY_FLASH_NEXT, tokens) },
  "flash-next-mtp": { blueprint: (tokens) => flashNext({ ...TINY_FLASH_NEXT, merged: true }, tokens, "inside") },
  "flash-next-mtp-head": { blueprint: (tokens) => flashNext(TINY_FLASH_NEXT, tokens, "alone") },
  deepseek4: { blueprint: (tokens) => deepseek4(TINY_DEEPSEEK4, tokens) },
  "deepseek4-mtp": { blueprint: (tokens) => deepseek4(TINY_DEEPSEEK4, tokens, "inside") },
  "thin-27b": {
    type: "Q4_0",
    blueprint: (tokens) => qwen35({ ...QWEN38_27B, ...THIN, heads: QWEN38_27B.kvHeads }, tokens),
  },
  "thin-gemma4-31b": {
    type: "Q4_0",
    blueprint: (tokens) => gemma4({ ...GEMMA4_31B, ...THIN, heads: GEMMA4_31B.kvHeads }, tokens),
  },
  "hybrid-mtp": { blueprint: (tokens) => qwen35(TINY, tokens, "inside") },
  "deep-hybrid-mtp": { blueprint: (tokens) => qwen35({ ...TINY, layers: 8 }, tokens, "inside") },
  "mtp-head": { blueprint: (tokens) => qwen35(TINY, tokens, "alone") },
  dflash: { roles: { mask: MARKERS.mask }, blueprint: () => dflash({ ...TINY, layers: 1 }, [0, 1], 8) },
  mrope: { blueprint: (tokens) => qwen3vl(TINY, tokens) },
  "mrope-projector": { blueprint: () => qwen3vlProjector(TINY) },
  "sliding-projector": { blueprint: () => gemma3Projector(TINY) },
  "deepseek4-projector": { blueprint: () => deepseek4Projector(TINY) },
  "audio-projector": { blueprint: () => qwen2AudioProjector(TINY) },
  laya: { roles: { mask: MARKERS.mask, seperator: MARKERS.separator }, blueprint: (tokens) => laya(TINY, tokens) },
  "qwen3-0.6b": real({ layers: 28, width: 1024, feedForward: 3072, heads: 16, kvHeads: 8, tied: true }),
  "qwen3-8b": real(QWEN3_8B),
  "qwen3-8b-dflash": {
    ...real({ ...QWEN3_8B, layers: 5 }, (size) => dflash(size, [1, 9, 17, 25, 33], 16)),
    roles: { mask: "<|endoftext|>" },
  },
  // No such model exists. It is Qwen3.5 in Qwen3-8B's sizes, to measure what an MTP head costs.
  "hybrid-8b-mtp": real(QWEN3_8B, (size, tokens) => qwen35(size, tokens, "inside")),
  "qwen3-30b-a3b": real({
    layers: 48,
    width: 2048,
    feedForward: 768,
    heads: 32,
    kvHeads: 4,
    experts: { count: 128, used: 8 },
  }),
  "qwen3-vl-2b": real(QWEN3_VL_2B, qwen3vl),
  "qwen3-vl-2b-projector": {
    real: { layers: 24 },
    type: "F16",
    blueprint: (_, layers = 24) => qwen3vlProjector(QWEN3_VL_2B, { ...QWEN3_VL_VISION, layers }, 4096),
  },
  "bert-base": { ...real(BERT_BASE, (size, tokens) => bert(size, tokens, "embedder")), type: "F16" },
  "bert-base-reranker": { ...real(BERT_BASE, (size, tokens) => bert(size, tokens, "reranker")), type: "F16" },
  "zaya1-8b": real(ZAYA1_8B, (size, tokens) => zaya(size, tokens, 16, 256)),
  // No such model exists. It has ZAYA1-8B's sizes in a plain mixture, to show what the architecture itself costs.
  "qwen3-8b-a1b": real({ ...ZAYA1_8B, experts: { count: 16, used: 1 } }),
  "zamba2-2.7b": real(
    { layers: 54, width: 2560, feedForward: 10_240, heads: 32, kvHeads: 32, headSize: 160, tied: true },
    (size, tokens) => zamba2(size, tokens, 6),
  ),
  "qwen3.8-27b": published(QWEN38_27B, QWEN35_TOKENS, DYNAMIC_Q4_K_XL, (size, tokens) =>
    qwen35(size, tokens, "inside"),
  ),
  "qwen3.6-35b-a3b": published(QWEN36_35B, QWEN35_TOKENS, smallExperts("Q4_K_M", "Q4_K", "Q5_K"), qwen35),
  "qwen3.6-35b-a3b-iq4": published(QWEN36_35B, QWEN35_TOKENS, smallExperts("IQ4_XS", "IQ3_S", "IQ4_XS"), qwen35),
  "gpt-oss-20b": published(GPT_OSS_20B, GPT_OSS_TOKENS, smallExperts("MXFP4_MOE", "MXFP4", "MXFP4"), (size, tokens) =>
    gptOss(size, tokens, 128),
  ),
  "gemma4-26b-a4b": published(GEMMA4_26B, GEMMA4_TOKENS, smallExperts("Q4_K_M", "Q4_K", "Q5_1"), gemma4),
  "gemma4-31b": published(GEMMA4_31B, GEMMA4_TOKENS, Q4_K_M, gemma4),
  "glm-4.7-flash": published(GLM47_FLASH, GLM47_TOKENS, Q4_K_M, deepseek2),
  "qwen3.8-flash-next": published(QWEN38_FLASH_NEXT, QWEN35_TOKENS, FLASH_NEXT_MIX, flashNext),
  "deepseek-v4-flash": published(DEEPSEEK4_FLASH, DEEPSEEK4_TOKENS, DEEPSEEK4_MIX, deepseek4),
} satisfies Record<string, Shape>;

export type ShapeName = keyof typeof SHAPES;

export function isShapeName(name: string): name is ShapeName {
  return Object.hasOwn(SHAPES, name);
}
