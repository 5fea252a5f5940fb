import { Type } from "@sinclair/typebox";
import { type Checkpoint, Maybe } from "../checkpoint.ts";
import type { Converted, Source } from "../weights.ts";
import { convertBertEmbedder, convertBertReranker } from "./bert.ts";
import { convertDecoder } from "./decoder.ts";
import { convertGemma3 } from "./gemma3.ts";
import { convertGemma4, GEMMA_4_UNIFIED_DEFAULTS } from "./gemma4.ts";
import { convertGptOss } from "./gpt-oss.ts";
import { convertIdefics3Projector, convertIdefics3Text } from "./idefics3.ts";
import { convertMistral } from "./mistral.ts";
import { convertPhi } from "./phi.ts";
import { convertQwen35 } from "./qwen35.ts";
import { convertSmolLm3 } from "./smollm3.ts";
import { convertWhisper } from "./whisper.ts";
import { convertZamba2 } from "./zamba2.ts";
import { convertZaya } from "./zaya.ts";

type Converter = (source: Source, config: unknown) => Promise<Converted>;

export interface Family {
  model: Converter;
  projector?: Converter;
  /** The one quantization method, if any, whose weights this family can import unchanged. */
  quantization?: string;
}

/** A family whose checkpoints may also have vision or audio parts. Only the text model is imported. */
const textOf = (name: string, model: Converter): [string, Family][] => [
  [`${name}ForCausalLM`, { model }],
  [`${name}ForConditionalGeneration`, { model }],
];

/** The families, keyed by the name under `architectures` in `config.json`. */
const FAMILIES: ReadonlyMap<string, Family> = new Map<string, Family>([
  ["LlamaForCausalLM", { model: (source, config) => convertDecoder("llama", source, config) }],
  ["Qwen2ForCausalLM", { model: (source, config) => convertDecoder("qwen2", source, config) }],
  ["Qwen3ForCausalLM", { model: (source, config) => convertDecoder("qwen3", source, config) }],
  ...textOf("Qwen3_5", (source, config) => convertQwen35("qwen35", source, config)),
  ...textOf("Qwen3_5Moe", (source, config) => convertQwen35("qwen35moe", source, config)),
  ...textOf("Gemma3", convertGemma3),
  ...textOf("Gemma4", convertGemma4),
  ...textOf("Gemma4Unified", (source, config) => convertGemma4(source, config, GEMMA_4_UNIFIED_DEFAULTS)),
  ["SmolLM3ForCausalLM", { model: convertSmolLm3 }],
  ["MistralForCausalLM", { model: convertMistral }],
  ["Ministral3ForCausalLM", { model: convertMistral }],
  ["Mistral3ForConditionalGeneration", { model: convertMistral }],
  ["Phi3ForCausalLM", { model: convertPhi }],
  ["GptOssForCausalLM", { model: convertGptOss, quantization: "mxfp4" }],
  ["ZayaForCausalLM", { model: convertZaya }],
  ["Zamba2ForCausalLM", { model: convertZamba2 }],
  ["BertModel", { model: convertBertEmbedder }],
  ["BertForSequenceClassification", { model: convertBertReranker }],
  ["WhisperForConditionalGeneration", { model: convertWhisper }],
  ["Idefics3ForConditionalGeneration", { model: convertIdefics3Text, projector: convertIdefics3Projector }],
]);

const Config = Type.Object({
  architectures: Type.Array(Type.String()),
  quantization_config: Maybe(Type.Object({ quant_method: Maybe(Type.String()) })),
});

/** Reads a checkpoint's settings from `file`, and finds its family or refuses it. */
export async function readFamily(checkpoint: Checkpoint, file = "config.json") {
  const config = await checkpoint.json(file, Config);
  const [architecture = "none"] = config.architectures;
  const family = FAMILIES.get(architecture);
  if (!family) throw checkpoint.unknown(`its architecture ${architecture}`);
  const method = config.quantization_config && (config.quantization_config.quant_method ?? "unnamed");
  if (method && method !== family.quantization) throw checkpoint.unknown("weights that are already quantized");
  return { family, config };
}
