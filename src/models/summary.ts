import { statSync } from "node:fs";
import { join } from "node:path";
import type { ModelSettings } from "../common/inference/settings.ts";
import { isObject } from "../common/support/json.ts";
import { readStoredJson } from "../common/support/stored-json.ts";
import { factsOf, type ModelFacts } from "./facts.ts";
import { readGguf } from "./gguf/read.ts";
import { namesIn } from "./hub/cache.ts";
import { taskOf, WHISPER } from "./task.ts";

/** What clients are told of a model, whether or not it is loaded. */
export interface ModelSummary {
  format: "gguf" | "safetensors";
  architecture: string;
  task: ModelSettings["task"] | "transcribe";
  bytes: number;
  modifiedAt: number;
  parameters?: number;
  /** The type of most of its matrices. */
  tensorType?: string;
  trainedContext?: number;
  embeddingSize?: number;
  template?: string;
  infills?: boolean;
  sees?: boolean;
  hears?: boolean;
  /** The most tokens that one request may hold. Loading the model may lower it to fit the memory. */
  contextSize?: number;
  /** Set while it is loaded. */
  device?: string;
}

/**
 * A model's capabilities, under Ollama's names where it has them. Every model that generates text can call tools, if
 * need be in a generic format.
 */
export function abilitiesOf({ task, template = "", infills, sees, hears }: ModelSummary): string[] {
  if (task !== "generate") return [{ embed: "embedding", rerank: "reranking", transcribe: "transcription" }[task]];
  const thinks = /<think>|\[THINK\]|enable_thinking|reasoning_effort/.test(template);
  const some = Object.entries({ insert: infills, vision: sees, audio: hears, thinking: thinks });
  return ["completion", "tools", ...some.flatMap(([name, has]) => (has ? name : []))];
}

/** Reads a GGUF file's header or a checkpoint's settings, and converts nothing. */
export function summarize(path: string, projector?: string): Promise<ModelSummary> {
  return statSync(path).isDirectory() ? summarizeCheckpoint(path) : summarizeGguf(path, projector);
}

async function summarizeGguf(path: string, projector?: string): Promise<ModelSummary> {
  const gguf = await readGguf(path, { vocabulary: false });
  const { architecture, weightBytes, parameters, trainedContext, tensorTypes } = factsOf(gguf);
  const senses = projector ? (await readGguf(projector)).metadata : undefined;
  return {
    format: "gguf",
    architecture,
    task: architecture === WHISPER ? "transcribe" : taskOf(gguf),
    bytes: weightBytes,
    modifiedAt: statSync(path).mtimeMs,
    parameters,
    tensorType: commonest(tensorTypes),
    trainedContext: trainedContext || undefined,
    embeddingSize: gguf.metadata.number(`${architecture}.embedding_length`),
    template: gguf.metadata.string("tokenizer.chat_template"),
    infills: ["fim_pre", "prefix"].some((role) => gguf.metadata.has(`tokenizer.ggml.${role}_token_id`)),
    sees: senses?.boolean("clip.has_vision_encoder"),
    hears: senses?.boolean("clip.has_audio_encoder"),
  };
}

// The most common tensor type. F32 counts only if there is no other, since the many small norms are always F32.
function commonest({ F32: _norms, ...types }: ModelFacts["tensorTypes"]): string {
  return Object.entries(types).sort(([, a = 0], [, b = 0]) => b - a)[0]?.[0] ?? "F32";
}

async function summarizeCheckpoint(folder: string): Promise<ModelSummary> {
  const read = async (name: string) => [await readStoredJson(join(folder, name))].find(isObject) ?? {};
  const [config, tokenizer] = await Promise.all([read("config.json"), read("tokenizer_config.json")]);
  const text = isObject(config.text_config) ? config.text_config : config;
  const architecture = String(config.model_type);
  const ranks = String(config.architectures).endsWith("Classification");
  const weights = namesIn(folder).filter((name) => name.endsWith(".safetensors"));
  if (weights.length === 0) throw new Error(`${folder} holds no checkpoint`);
  const template = Bun.file(join(folder, "chat_template.jinja"));
  return {
    format: "safetensors",
    architecture,
    task: architecture === WHISPER ? "transcribe" : ranks ? "rerank" : architecture === "bert" ? "embed" : "generate",
    bytes: weights.reduce((sum, name) => sum + statSync(join(folder, name)).size, 0),
    modifiedAt: statSync(folder).mtimeMs,
    trainedContext: Number(text.max_position_embeddings) || undefined,
    embeddingSize: Number(text.hidden_size) || undefined,
    template: (await template.exists()) ? await template.text() : tokenizer.chat_template?.toString(),
    sees: "vision_config" in config,
  };
}
