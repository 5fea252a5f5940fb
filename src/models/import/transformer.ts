import { type Static, Type } from "@sinclair/typebox";
import { Count, Layers, Size } from "./checkpoint.ts";
import { type Keys, prefixed } from "./keys.ts";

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
export function transformerKeys(architecture: string, config: Static<typeof TransformerConfig>, own: Keys): Keys {
  const keys = {
    block_count: config.num_hidden_layers,
    context_length: config.max_position_embeddings,
    embedding_length: config.hidden_size,
    feed_forward_length: config.intermediate_size,
    "attention.head_count": config.num_attention_heads,
    ...own,
  };
  return { "general.architecture": architecture, "general.type": "model", ...prefixed(architecture, keys) };
}
