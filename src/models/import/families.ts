import { Type } from "@sinclair/typebox";
import { convertBertEmbedder, convertBertReranker } from "./bert.ts";
import { type Checkpoint, Maybe } from "./checkpoint.ts";
import { convertDecoder } from "./decoder.ts";
import { convertIdefics3Projector, convertIdefics3Text } from "./idefics3.ts";
import type { Converted, Source } from "./tensors.ts";
import { convertWhisper } from "./whisper.ts";

type Converter = (source: Source, config: unknown) => Promise<Converted>;

export interface Family {
  model: Converter;
  projector?: Converter;
}

/** By the name under `architectures` in `config.json`. */
const FAMILIES: ReadonlyMap<string, Family> = new Map<string, Family>([
  ["LlamaForCausalLM", { model: (source, config) => convertDecoder("llama", source, config) }],
  ["Qwen2ForCausalLM", { model: (source, config) => convertDecoder("qwen2", source, config) }],
  ["Qwen3ForCausalLM", { model: (source, config) => convertDecoder("qwen3", source, config) }],
  ["BertModel", { model: convertBertEmbedder }],
  ["BertForSequenceClassification", { model: convertBertReranker }],
  ["WhisperForConditionalGeneration", { model: convertWhisper }],
  ["Idefics3ForConditionalGeneration", { model: convertIdefics3Text, projector: convertIdefics3Projector }],
]);

const Config = Type.Object({ architectures: Type.Array(Type.String()), quantization_config: Maybe(Type.Unknown()) });

/** Reads a checkpoint's settings from `file`, and finds its family or refuses it. */
export async function readFamily(checkpoint: Checkpoint, file = "config.json") {
  const config = await checkpoint.json(file, Config);
  const [architecture = "none"] = config.architectures;
  const family = FAMILIES.get(architecture);
  if (!family) throw checkpoint.unknown(`its architecture ${architecture}`);
  if (config.quantization_config) throw checkpoint.unknown("weights that are already quantized");
  return { family, config };
}
