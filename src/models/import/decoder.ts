import { Type } from "@sinclair/typebox";
import { type Entries, typed } from "../gguf/metadata.ts";
import { type Checkpoint, Count, Maybe, Size } from "./checkpoint.ts";
import { convertPooling } from "./pooling.ts";
import { convertRope, RopeConfig } from "./rope.ts";
import { type Converted, mapTensors, relevant, type Source } from "./tensors.ts";
import { convertTokenizer } from "./tokenizer/convert.ts";
import { TransformerConfig, transformerKeys } from "./transformer.ts";

const Config = Type.Composite([
  TransformerConfig,
  RopeConfig,
  Type.Object({
    num_key_value_heads: Maybe(Count),
    head_dim: Maybe(Size),
    rms_norm_eps: Type.Number(),
    tie_word_embeddings: Maybe(Type.Boolean()),
    hidden_act: Maybe(Type.Literal("silu")),
    use_sliding_window: Maybe(Type.Literal(false)),
    is_causal: Maybe(Type.Literal(true)),
    use_bidirectional_attention: Maybe(Type.Literal(false)),
  }),
]);

const NAMES = {
  embed_tokens: "token_embd",
  norm: "output_norm",
  lm_head: "output",
  "layers.#.input_layernorm": "blk.#.attn_norm",
  "layers.#.self_attn.q_proj": "blk.#.attn_q",
  "layers.#.self_attn.k_proj": "blk.#.attn_k",
  "layers.#.self_attn.v_proj": "blk.#.attn_v",
  "layers.#.self_attn.o_proj": "blk.#.attn_output",
  "layers.#.post_attention_layernorm": "blk.#.ffn_norm",
  "layers.#.mlp.gate_proj": "blk.#.ffn_gate",
  "layers.#.mlp.up_proj": "blk.#.ffn_up",
  "layers.#.mlp.down_proj": "blk.#.ffn_down",
};
const QWEN3_NAMES = {
  ...NAMES,
  "layers.#.self_attn.q_norm": "blk.#.attn_q_norm",
  "layers.#.self_attn.k_norm": "blk.#.attn_k_norm",
};

/** Converts a Llama, Qwen2 or Qwen3 model, whose settings are `settings`. */
export async function convertDecoder(
  architecture: "llama" | "qwen2" | "qwen3",
  source: Source,
  settings: unknown,
): Promise<Converted> {
  const { checkpoint } = source;
  const config = checkpoint.check("config.json", Config, settings);
  const heads = config.num_attention_heads;
  const keyHeads = config.num_key_value_heads ?? heads;
  const headSize = config.head_dim ?? config.hidden_size / heads;
  const rope = convertRope(checkpoint, config, headSize);
  if (architecture !== "llama" && rope.tensors.length > 0) throw checkpoint.unknown("Llama 3's RoPE on a Qwen model");
  const pooling = await convertPooling(checkpoint);

  const own: Entries = [
    ["attention.head_count_kv", typed.u32(keyHeads)],
    ["attention.key_length", typed.u32(headSize)],
    ["attention.value_length", typed.u32(headSize)],
    ["attention.layer_norm_rms_epsilon", typed.f32(config.rms_norm_eps)],
    ...rope.metadata,
    ...pooling,
  ];
  if (architecture === "llama") {
    own.push(["vocab_size", typed.u32(config.vocab_size)], ["rope.dimension_count", typed.u32(headSize)]);
  }
  const tensors = mapTensors(
    { ...source, tensors: relevant(source.tensors, /^model\.(text_model\.)?/, /rotary_emb\.inv_freq$/) },
    {
      names: architecture === "qwen3" ? QWEN3_NAMES : NAMES,
      layers: config.num_hidden_layers,
      // llama.cpp takes the embedding for a missing head, which is right only where the two are tied.
      optional: config.tie_word_embeddings || pooling.length > 0 ? ["output"] : [],
      heads: architecture === "llama" ? { "blk.#.attn_q": heads, "blk.#.attn_k": keyHeads } : {},
    },
  );
  return {
    metadata: [
      ...transformerKeys(architecture, config, own),
      ...(await samplingKeys(checkpoint)),
      ...(await convertTokenizer(checkpoint, config.vocab_size, settings)),
    ],
    tensors: [...rope.tensors, ...tensors],
  };
}

const GenerationConfig = Type.Intersect([
  Type.Record(Type.String(), Type.Unknown()),
  Type.Object({ top_k: Maybe(Type.Integer({ minimum: -1, maximum: 2 ** 31 - 1 })) }),
]);

const SAMPLING_KEYS = [
  ["top_k", "top_k", typed.i32],
  ["top_p", "top_p", typed.f32],
  ["min_p", "min_p", typed.f32],
  ["temperature", "temp", typed.f32],
  ["repetition_penalty", "penalty_repeat", typed.f32],
] as const;

async function samplingKeys(checkpoint: Checkpoint): Promise<Entries> {
  const config = await checkpoint.optionalJson("generation_config.json", GenerationConfig);
  return SAMPLING_KEYS.flatMap(([field, key, type]): Entries => {
    const value = config?.[field];
    return typeof value === "number" ? [[`general.sampling.${key}`, type(value)]] : [];
  });
}
