import { typed } from "../gguf/metadata.ts";
import { type Blueprint, layerNorm, layers, linear, table } from "./blueprint.ts";
import type { Size } from "./transformer.ts";

const POSITIONS = 512;

/** llama.cpp's numbers for `pooling_type`. */
const POOLING = { embedder: 1, reranker: 4 };

/** BERT, as a model that embeds by the mean of its outputs, or one that scores a pair of texts. */
export function bert(size: Size, tokens: number, kind: keyof typeof POOLING): Blueprint {
  const { width, feedForward } = size;
  const layer = [
    ...["attn_q", "attn_k", "attn_v", "attn_output"].flatMap((name) => linear(name, width, width)),
    ...layerNorm("attn_output_norm", width),
    ...linear("ffn_up", width, feedForward),
    ...linear("ffn_down", feedForward, width),
    ...layerNorm("layer_output_norm", width),
  ];
  return {
    architecture: "bert",
    settings: {
      context_length: POSITIONS,
      block_count: size.layers,
      embedding_length: width,
      feed_forward_length: feedForward,
      "attention.head_count": size.heads,
      "attention.layer_norm_epsilon": 1e-12,
      "attention.causal": false,
      pooling_type: POOLING[kind],
    },
    extra: [["tokenizer.ggml.token_type_count", typed.u32(2)]],
    weights: [
      table("token_embd", width, tokens),
      table("token_types", width, 2, "F32"),
      table("position_embd", width, POSITIONS, "F32"),
      ...layerNorm("token_embd_norm", width),
      ...layers(size.layers, () => layer),
      ...(kind === "reranker" ? [...linear("cls", width, width), ...linear("cls.output", width, 1)] : []),
    ],
  };
}
