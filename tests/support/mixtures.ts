import { deepseek4 } from "../../src/models/synthetic/deepseek4.ts";
import { flashNext } from "../../src/models/synthetic/flash-next.ts";
import { gemma4 } from "../../src/models/synthetic/gemma4.ts";
import { gptOss } from "../../src/models/synthetic/gpt-oss.ts";
import { Q4_K_M } from "../../src/models/synthetic/mixes.ts";
import { qwen35 } from "../../src/models/synthetic/qwen35.ts";
import { type Shape, TINY_DEEPSEEK4, TINY_FLASH_NEXT } from "../../src/models/synthetic/shapes.ts";
import { qwen3 } from "../../src/models/synthetic/transformer.ts";
import { zaya } from "../../src/models/synthetic/zyphra.ts";
import { modelOfShape, type TestModelOptions } from "./synthetic-models.ts";

const experts = { count: 24, used: 2 };
const WIDE = { layers: 4, width: 256, feedForward: 256, heads: 4, kvHeads: 2, headSize: 64, focus: 2.5, confidence: 3 };
const NARROW = { ...WIDE, width: 64, feedForward: 64, heads: 2, kvHeads: 1, experts };

const MIXTURES = {
  plain: { type: "Q4_0", blueprint: (tokens) => qwen3(NARROW, tokens) },
  deep: { type: "Q8_0", blueprint: (tokens) => qwen3({ ...NARROW, layers: 20 }, tokens) },
  "mixed-types": { type: Q4_K_M, blueprint: (tokens) => qwen3({ ...WIDE, experts }, tokens) },
  biased: { type: "MXFP4", blueprint: (tokens) => gptOss(NARROW, tokens, 32) },
  scaled: {
    type: "Q8_0",
    blueprint: (tokens) =>
      gemma4(
        {
          ...{ ...NARROW, window: 32, period: 2, global: { kvHeads: 1, headSize: 64 } },
          experts: { ...experts, feedForward: 64 },
        },
        tokens,
      ),
  },
  zaya: { type: "Q8_0", blueprint: (tokens) => zaya(NARROW, tokens, experts.count, 64) },
  "flash-next": { type: "Q8_0", blueprint: (tokens) => flashNext({ ...TINY_FLASH_NEXT, layers: 4, experts }, tokens) },
  deepseek4: { type: "Q8_0", blueprint: (tokens) => deepseek4({ ...TINY_DEEPSEEK4, experts }, tokens) },
  "hybrid-mtp": { type: "Q8_0", blueprint: (tokens) => qwen35({ ...WIDE, experts }, tokens, "inside") },
} satisfies Record<string, Shape>;

export type Mixture = keyof typeof MIXTURES;

/** A small generated mixture with enough experts and layers for a cache to hold only some of them. */
export function mixture(shape: Mixture, options?: TestModelOptions): Promise<string> {
  return modelOfShape(import.meta.path, shape, MIXTURES[shape], options);
}
