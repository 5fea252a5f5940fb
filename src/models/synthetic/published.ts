// The sizes of published models, from their configurations.
import type { LatentSize } from "./deepseek2.ts";
import type { DeepSeek4Size } from "./deepseek4.ts";
import type { FlashNextSize } from "./flash-next.ts";
import type { Gemma4Size } from "./gemma4.ts";
import type { Qwen35Size } from "./qwen35.ts";
import type { Size } from "./transformer.ts";

/** These make attention and the logits peaked enough that a faulty kernel changes the predictions. */
const ODDS = { focus: 2, confidence: 2 };

const QWEN35 = { ...ODDS, headSize: 256, period: 4, rotary: 64, context: 262_144, ropeBase: 1e7 };
export const QWEN35_TOKENS = 248_320;
export const QWEN38_27B: Qwen35Size = {
  ...QWEN35,
  layers: 64,
  width: 5120,
  feedForward: 17_408,
  heads: 24,
  kvHeads: 4,
  deltaNet: { keyHeads: 16, valueHeads: 48, headSize: 128 },
  randomPredictor: true,
};
export const QWEN36_35B: Qwen35Size = {
  ...QWEN35,
  layers: 40,
  width: 2048,
  feedForward: 512,
  heads: 16,
  kvHeads: 2,
  deltaNet: { keyHeads: 16, valueHeads: 32, headSize: 128 },
  experts: { count: 256, used: 8 },
};

export const QWEN38_FLASH_NEXT: FlashNextSize = {
  ...QWEN35,
  layers: 48,
  width: 2560,
  feedForward: 640,
  heads: 24,
  kvHeads: 2,
  deltaNet: { keyHeads: 16, valueHeads: 48, headSize: 128 },
  experts: { count: 512, used: 10 },
  streamRank: 320,
  indexer: { heads: 4, headSize: 128, chosen: 2048 },
  ngrams: { layer: 1, rowsPerLayer: 320_000_000 / 48 },
};

const GEMMA4 = { ...ODDS, headSize: 256, period: 6, window: 1024, context: 262_144, tied: true };
export const GEMMA4_TOKENS = 262_144;
export const GEMMA4_26B: Gemma4Size = {
  ...GEMMA4,
  layers: 30,
  width: 2816,
  feedForward: 2112,
  heads: 16,
  kvHeads: 8,
  global: { kvHeads: 2, headSize: 512 },
  experts: { count: 128, used: 8, feedForward: 704 },
};
export const GEMMA4_31B: Gemma4Size = {
  ...GEMMA4,
  layers: 60,
  width: 5376,
  feedForward: 21_504,
  heads: 32,
  kvHeads: 16,
  global: { kvHeads: 4, headSize: 512 },
};

export const GPT_OSS_TOKENS = 201_088;
export const GPT_OSS_20B: Size = {
  ...ODDS,
  layers: 24,
  width: 2880,
  feedForward: 2880,
  heads: 64,
  kvHeads: 8,
  headSize: 64,
  experts: { count: 32, used: 4 },
};

export const GLM47_TOKENS = 154_880;
export const GLM47_FLASH: LatentSize = {
  ...ODDS,
  layers: 47,
  width: 2048,
  feedForward: 1536,
  denseFeedForward: 10_240,
  heads: 20,
  kvHeads: 1,
  headSize: 256,
  queryRank: 768,
  experts: { count: 64, used: 4 },
  context: 202_752,
};

export const DEEPSEEK4_TOKENS = 129_280;
export const DEEPSEEK4_FLASH: DeepSeek4Size = {
  ...ODDS,
  layers: 43,
  width: 4096,
  feedForward: 2048,
  heads: 64,
  kvHeads: 1,
  headSize: 512,
  queryRank: 1024,
  output: { groups: 8, rank: 1024 },
  window: 128,
  indexer: { heads: 64, headSize: 128, chosen: 512 },
  plainLayers: 2,
  hashedLayers: 3,
  experts: { count: 256, used: 6 },
  context: 1_048_576,
  ropeBase: 1e4,
};
