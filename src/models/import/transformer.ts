import { type Static, Type } from "@sinclair/typebox";
import { type Entries, typed } from "../gguf/metadata.ts";
import { Count, Layers, Size } from "./checkpoint.ts";

/** The settings that every text model has. */
export const TransformerConfig = Type.Object({
  vocab_size: Size,
  num_hidden_layers: Layers,
  max_position_embeddings: Count,
  hidden_size: Size,
  intermediate_size: Count,
  num_attention_heads: Count,
});

/** The GGUF keys that every text model has, and those in `own`, all with the architecture's prefix. */
export function transformerKeys(architecture: string, config: Static<typeof TransformerConfig>, own: Entries): Entries {
  const keys: Entries = [
    ["block_count", typed.u32(config.num_hidden_layers)],
    ["context_length", typed.u32(config.max_position_embeddings)],
    ["embedding_length", typed.u32(config.hidden_size)],
    ["feed_forward_length", typed.u32(config.intermediate_size)],
    ["attention.head_count", typed.u32(config.num_attention_heads)],
    ...own,
  ];
  return [
    ["general.architecture", typed.string(architecture)],
    ["general.type", typed.string("model")],
    ...keys.map(([key, value]): Entries[number] => [`${architecture}.${key}`, value]),
  ];
}
