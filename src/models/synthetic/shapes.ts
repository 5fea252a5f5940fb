import { qwen2AudioProjector } from "./audio.ts";
import type { Blueprint } from "./blueprint.ts";
import { laya } from "./laya.ts";
import { mamba2, qwen35 } from "./recurrent.ts";
import { dflash, gemma3, qwen3, type Size } from "./transformer.ts";
import { gemma3Projector, qwen3vl, qwen3vlProjector } from "./vision.ts";
import { MARKERS } from "./vocabulary.ts";
import { zamba2, zaya } from "./zyphra.ts";

export interface Shape {
  /** A real model's size, for timing. The others are tiny, for tests. */
  real?: true;
  /** Tokens that the architecture needs, under GGUF's names (and spelling) for their roles. */
  roles?: Record<string, string>;
  blueprint(tokens: number): Blueprint;
}

/** The least that every quantization and flash attention accept, with outputs that hang on the context. */
const TINY: Size = {
  layers: 2,
  width: 256,
  feedForward: 256,
  heads: 4,
  kvHeads: 2,
  headSize: 64,
  focus: 2.5,
  confidence: 3,
};

type RealSize = Omit<Size, "headSize" | "focus" | "confidence"> & { headSize?: number };

function real(size: RealSize, blueprint = qwen3): Shape {
  return { real: true, blueprint: (tokens) => blueprint({ headSize: 128, ...size, focus: 1, confidence: 1 }, tokens) };
}

const QWEN3_8B = { layers: 36, width: 4096, feedForward: 12288, heads: 32, kvHeads: 8 };
const ZAYA1_8B = { layers: 40, width: 2048, feedForward: 2048, heads: 8, kvHeads: 2, tied: true };

export const SHAPES = {
  dense: { blueprint: (tokens) => qwen3(TINY, tokens) },
  moe: { blueprint: (tokens) => qwen3({ ...TINY, experts: { count: 4, used: 2 } }, tokens) },
  sliding: { blueprint: (tokens) => gemma3(TINY, tokens, 32) },
  hybrid: { blueprint: (tokens) => qwen35(TINY, tokens) },
  recurrent: { blueprint: (tokens) => mamba2(TINY, tokens) },
  zaya: { blueprint: (tokens) => zaya(TINY, tokens, 4, 64) },
  zamba2: { blueprint: (tokens) => zamba2({ ...TINY, layers: 3 }, tokens, 1) },
  "hybrid-mtp": { blueprint: (tokens) => qwen35(TINY, tokens, "inside") },
  "deep-hybrid-mtp": { blueprint: (tokens) => qwen35({ ...TINY, layers: 8 }, tokens, "inside") },
  "mtp-head": { blueprint: (tokens) => qwen35(TINY, tokens, "alone") },
  dflash: { roles: { mask: MARKERS.mask }, blueprint: () => dflash({ ...TINY, layers: 1 }, [0, 1], 8) },
  mrope: { blueprint: (tokens) => qwen3vl(TINY, tokens) },
  "mrope-projector": { blueprint: () => qwen3vlProjector(TINY) },
  "sliding-projector": { blueprint: () => gemma3Projector(TINY) },
  "audio-projector": { blueprint: () => qwen2AudioProjector(TINY) },
  laya: { roles: { mask: MARKERS.mask, seperator: MARKERS.separator }, blueprint: (tokens) => laya(TINY, tokens) },
  "qwen3-0.6b": real({ layers: 28, width: 1024, feedForward: 3072, heads: 16, kvHeads: 8, tied: true }),
  "qwen3-8b": real(QWEN3_8B),
  "qwen3-8b-dflash": {
    ...real({ ...QWEN3_8B, layers: 5 }, (size) => dflash(size, [1, 9, 17, 25, 33], 16)),
    roles: { mask: "<|endoftext|>" },
  },
  // No such model exists. It is Qwen3.5 in Qwen3-8B's sizes, to show what a head costs.
  "hybrid-8b-mtp": real(QWEN3_8B, (size, tokens) => qwen35(size, tokens, "inside")),
  "qwen3-30b-a3b": real({
    layers: 48,
    width: 2048,
    feedForward: 768,
    heads: 32,
    kvHeads: 4,
    experts: { count: 128, used: 8 },
  }),
  "zaya1-8b": real(ZAYA1_8B, (size, tokens) => zaya(size, tokens, 16, 256)),
  // No such model exists. It has ZAYA1-8B's sizes in a plain mixture, to show what the architecture itself costs.
  "qwen3-8b-a1b": real({ ...ZAYA1_8B, experts: { count: 16, used: 1 } }),
  "zamba2-2.7b": real(
    { layers: 54, width: 2560, feedForward: 10_240, heads: 32, kvHeads: 32, headSize: 160, tied: true },
    (size, tokens) => zamba2(size, tokens, 6),
  ),
} satisfies Record<string, Shape>;

export type ShapeName = keyof typeof SHAPES;

export function isShapeName(name: string): name is ShapeName {
  return Object.hasOwn(SHAPES, name);
}
