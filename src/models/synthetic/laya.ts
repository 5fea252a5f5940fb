import { typed } from "../gguf/metadata.ts";
import { type Blueprint, layerNorm, layers, linear, matrix, norm, table } from "./blueprint.ts";
import type { Size } from "./transformer.ts";
import { MARKERS } from "./vocabulary.ts";

/** Laya has three types of question: a choice, a score, and yes or no. */
const QUESTION_TYPES = 3;

/** A question, a marker before each option, and the text that is asked about. */
const TEMPLATE = [
  `${MARKERS.start}{{ type }}: {{ instructions }}${MARKERS.separator}`,
  `{% for option in options %}${MARKERS.mask} {{ option.key }}{% endfor %}${MARKERS.separator}`,
  `{{ state if state is string else state | tojson }}${MARKERS.separator}`,
].join("");

/** A ModernBERT encoder under one layer of Laya's decision head. */
export function laya({ layers: count, width, feedForward, heads }: Size, tokens: number): Blueprint {
  const encoder = [
    norm("attn_norm", width),
    matrix("attn_qkv", [width, 3 * width]),
    matrix("attn_output", [width, width]),
    norm("ffn_norm", width),
    matrix("ffn_up", [width, 2 * feedForward]),
    matrix("ffn_down", [feedForward, width]),
  ];
  const head = [
    ...layerNorm("attn_norm", width),
    ...linear("attn_qkv", width, 3 * width),
    ...linear("attn_output", width, width),
    ...layerNorm("ffn_norm", width),
    ...linear("ffn_up", width, feedForward),
    ...linear("ffn_down", feedForward, width),
  ];
  return {
    architecture: "modern-bert",
    settings: {
      context_length: 8192,
      block_count: count + 1,
      embedding_length: width,
      feed_forward_length: feedForward,
      "attention.head_count": heads,
      "attention.layer_norm_epsilon": 1e-5,
      "attention.causal": false,
      "attention.sliding_window": 128,
      "decision.type": "laya",
      "decision.block_count": 1,
      "decision.max_head_tokens": 256,
    },
    extra: [
      ["tokenizer.ggml.token_type_count", typed.u32(QUESTION_TYPES)],
      ["tokenizer.chat_template.systemone", typed.string(TEMPLATE)],
    ],
    weights: [
      table("token_embd", width, tokens),
      norm("token_embd_norm", width),
      norm("output_norm", width),
      table("token_types", width, QUESTION_TYPES, "F32"),
      ...layers(count + 1, (index) => (index < count ? encoder : head)),
      ...layerNorm("cls.norm", width),
      ...linear("cls", width, width),
      ...linear("cls.output", width, 1, "F32"),
    ],
  };
}
