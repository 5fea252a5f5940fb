import { Type } from "@sinclair/typebox";
import { Maybe } from "../checkpoint.ts";
import type { Keys } from "../keys.ts";
import {
  ATTENTION_NAMES,
  FEED_FORWARD_NAMES,
  headsOf,
  LanguageConfig,
  languageModel,
  Silu,
  textPart,
} from "../language-model.ts";
import { convertPooling } from "../pooling.ts";
import { convertRope, RopeConfig } from "../rope.ts";
import { mapTensors } from "../tensors.ts";
import type { Converted, Source } from "../weights.ts";

const Config = Type.Composite([
  LanguageConfig,
  RopeConfig,
  Silu,
  Type.Object({
    use_sliding_window: Maybe(Type.Literal(false)),
    use_bidirectional_attention: Maybe(Type.Literal(false)),
  }),
]);

const inLayers = (names: Record<string, string>) =>
  Object.fromEntries(Object.entries(names).map(([from, to]) => [`layers.#.${from}`, `blk.#.${to}`]));

const NAMES = {
  embed_tokens: "token_embd",
  norm: "output_norm",
  lm_head: "output",
  ...inLayers({ input_layernorm: "attn_norm", post_attention_layernorm: "ffn_norm" }),
  ...inLayers({ ...ATTENTION_NAMES, ...FEED_FORWARD_NAMES }),
};
const QWEN3_NAMES = { ...NAMES, ...inLayers({ "self_attn.q_norm": "attn_q_norm", "self_attn.k_norm": "attn_k_norm" }) };

/** Converts a Llama, Mistral, Qwen2, Qwen3 or SmolLM3 model, whose settings are `settings`. */
export async function convertDecoder(
  architecture: "llama" | "mistral3" | "qwen2" | "qwen3" | "smollm3",
  source: Source,
  settings: unknown,
  moreKeys: Keys = {},
): Promise<Converted> {
  const { checkpoint } = source;
  const config = checkpoint.check("config.json", Config, settings);
  const { heads, keyHeads, headSize } = headsOf(config);
  const qwen = architecture.startsWith("qwen");
  const rope = convertRope(checkpoint, config, headSize);
  if (qwen && rope.tensors.length > 0) throw checkpoint.unknown("Llama 3's RoPE on a Qwen model");
  const pooling = await convertPooling(checkpoint);

  const keys = {
    ...pooling,
    ...moreKeys,
    ...(!qwen && { vocab_size: config.vocab_size, "rope.dimension_count": headSize }),
  };
  const tensors = mapTensors(textPart(source), {
    names: architecture === "qwen3" ? QWEN3_NAMES : NAMES,
    layers: config.num_hidden_layers,
    // llama.cpp uses the embedding when the output head is missing, which is correct only if the two are tied.
    optional: config.tie_word_embeddings || pooling.pooling_type ? ["output"] : [],
    heads: qwen ? {} : { "blk.#.attn_q": heads, "blk.#.attn_k": keyHeads },
  });
  return languageModel(architecture, checkpoint, config, rope, { keys, tensors });
}
