import { Type } from "@sinclair/typebox";
import { typed } from "../../gguf/metadata.ts";
import { Count, Maybe } from "../checkpoint.ts";
import type { Keys } from "../keys.ts";
import { convertPooling } from "../pooling.ts";
import { mapTensors, relevant } from "../tensors.ts";
import { convertTokenizer } from "../tokenizer/convert.ts";
import { TransformerConfig, transformerKeys } from "../transformer.ts";
import type { Converted, Source } from "../weights.ts";

const RANK_POOLING = 4;

const Config = Type.Composite([
  TransformerConfig,
  Type.Object({
    layer_norm_eps: Type.Number(),
    type_vocab_size: Count,
    id2label: Maybe(Type.Record(Type.String(), Type.String())),
    hidden_act: Maybe(Type.Literal("gelu")),
    position_embedding_type: Maybe(Type.Literal("absolute")),
  }),
]);

const NAMES = {
  "embeddings.word_embeddings": "token_embd",
  "embeddings.position_embeddings": "position_embd",
  "embeddings.token_type_embeddings": "token_types",
  "embeddings.LayerNorm": "token_embd_norm",
  "encoder.layer.#.attention.self.query": "blk.#.attn_q",
  "encoder.layer.#.attention.self.key": "blk.#.attn_k",
  "encoder.layer.#.attention.self.value": "blk.#.attn_v",
  "encoder.layer.#.attention.output.dense": "blk.#.attn_output",
  "encoder.layer.#.attention.output.LayerNorm": "blk.#.attn_output_norm",
  "encoder.layer.#.intermediate.dense": "blk.#.ffn_up",
  "encoder.layer.#.output.dense": "blk.#.ffn_down",
  "encoder.layer.#.output.LayerNorm": "blk.#.layer_output_norm",
};

/** Converts a BERT embedder. */
export async function convertBertEmbedder(source: Source, settings: unknown): Promise<Converted> {
  const tensors = source.tensors.filter(({ name }) => !name.includes("pooler."));
  return convertBert({ ...source, tensors }, settings, NAMES, await convertPooling(source.checkpoint));
}

/** Converts a BERT cross-encoder. Its classifier reads the pooler's output, so the pooler is kept. */
export function convertBertReranker(source: Source, settings: unknown): Promise<Converted> {
  const labels = Object.values(source.checkpoint.check("config.json", Config, settings).id2label ?? {});
  if (labels.length !== 1) throw source.checkpoint.unknown("a classifier that gives more than one score");
  const head = { pooling_type: RANK_POOLING, "classifier.output_labels": typed.array("string", labels) };
  return convertBert(source, settings, { ...NAMES, "pooler.dense": "cls", classifier: "cls.output" }, head);
}

async function convertBert(source: Source, settings: unknown, names: Record<string, string>, head: Keys) {
  const config = source.checkpoint.check("config.json", Config, settings);
  const tensors = relevant(source.tensors, /^bert\./, /position_ids$|^cls\./).map((tensor) => ({
    ...tensor,
    name: tensor.name.replace(/\.gamma$/, ".weight").replace(/\.beta$/, ".bias"),
  }));
  const own = { "attention.layer_norm_epsilon": typed.f32(config.layer_norm_eps), "attention.causal": false, ...head };
  const keys = {
    ...transformerKeys("bert", config, own),
    "tokenizer.ggml.token_type_count": config.type_vocab_size,
    ...(await convertTokenizer(source.checkpoint, config.vocab_size, settings)),
  };
  return { keys, tensors: mapTensors({ ...source, tensors }, { names, layers: config.num_hidden_layers }) };
}
