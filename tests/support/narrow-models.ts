import { deepseek4 } from "../../src/models/synthetic/deepseek4.ts";
import { flashNext } from "../../src/models/synthetic/flash-next.ts";
import { qwen35 } from "../../src/models/synthetic/qwen35.ts";
import { mamba2 } from "../../src/models/synthetic/recurrent.ts";
import { type Shape, TINY_DEEPSEEK4, TINY_FLASH_NEXT } from "../../src/models/synthetic/shapes.ts";
import { gemma3, qwen3 } from "../../src/models/synthetic/transformer.ts";
import { qwen3vl } from "../../src/models/synthetic/vision.ts";
import { zamba2, zaya } from "../../src/models/synthetic/zyphra.ts";
import { modelOfShape, type TestModelOptions } from "./synthetic-models.ts";

/** The layers and heads of the generated models, at a quarter of their width. */
const NARROW = { layers: 2, width: 64, feedForward: 64, heads: 4, kvHeads: 2, headSize: 64, focus: 2.5, confidence: 3 };

const SPARSE = { width: 64, feedForward: 64, streamRank: 32, output: { groups: 2, rank: 32 } };

const BLUEPRINTS = {
  dense: (tokens) => qwen3(NARROW, tokens),
  moe: (tokens) => qwen3({ ...NARROW, experts: { count: 4, used: 2 } }, tokens),
  sliding: (tokens) => gemma3(NARROW, tokens, 32),
  hybrid: (tokens) => qwen35(NARROW, tokens),
  "hybrid-mtp": (tokens) => qwen35(NARROW, tokens, "inside"),
  recurrent: (tokens) => mamba2(NARROW, tokens),
  mrope: (tokens) => qwen3vl(NARROW, tokens),
  zaya: (tokens) => zaya(NARROW, tokens, 4, 64),
  zamba2: (tokens) => zamba2({ ...NARROW, layers: 3 }, tokens, 1),
  "flash-next": (tokens) => flashNext({ ...TINY_FLASH_NEXT, ...SPARSE }, tokens),
  "flash-next-mtp": (tokens) => flashNext({ ...TINY_FLASH_NEXT, ...SPARSE, merged: true }, tokens, "inside"),
  deepseek4: (tokens) => deepseek4({ ...TINY_DEEPSEEK4, ...SPARSE }, tokens),
  "deepseek4-mtp": (tokens) => deepseek4({ ...TINY_DEEPSEEK4, ...SPARSE }, tokens, "inside"),
} satisfies Record<string, Shape["blueprint"]>;

export type NarrowShape = keyof typeof BLUEPRINTS;

/**
 * Like `syntheticModel`, with the same KV cache but several times less arithmetic for each token. It suits tests that
 * compute many long prompts on the CPU. Its rows are too short for most quantizations.
 */
export function narrowModel(shape: NarrowShape, options?: TestModelOptions): Promise<string> {
  return modelOfShape(import.meta.path, `narrow-${shape}`, { blueprint: BLUEPRINTS[shape] }, options);
}
