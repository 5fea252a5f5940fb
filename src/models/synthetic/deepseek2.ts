import { UsageError } from "../../common/support/errors.ts";
import { type Blueprint, layers, matrix, norm, vector } from "./blueprint.ts";
import { ends, feedForward, gatedMatrices, type Size, settingsOf } from "./transformer.ts";

/** `feedForward` is that of an expert, and `headSize` that of queries, keys and values after decompression. */
export interface LatentSize extends Size {
  experts: { count: number; used: number };
  /** The feed-forward network of the first layer, which has no experts. */
  denseFeedForward: number;
  queryRank: number;
}

/** The KV cache holds two things for each token: its compressed keys and values, and the rotated part of its key. */
const KV_RANK = 512;
const ROTARY = 64;
const SIGMOID_GATING = 2;
const EXPERT_SCALE = 1.8;
/** llama.cpp treats a model with this many layers as DeepSeek-V2-Lite, whose queries are not compressed. */
const LITE_LAYERS = [26, 27];

/** DeepSeek-V2's architecture as GLM-4.7-Flash has it: latent attention, one dense layer, and one shared expert. */
export function deepseek2(size: LatentSize, tokens: number): Blueprint {
  const { width, heads, headSize, queryRank, experts } = size;
  if (LITE_LAYERS.includes(size.layers)) {
    throw new UsageError(`llama.cpp takes ${size.layers} layers of deepseek2 for another model: change --layers`);
  }
  const attention = [
    norm("attn_norm", width),
    matrix("attn_q_a", [width, queryRank]),
    norm("attn_q_a_norm", queryRank, size.focus),
    matrix("attn_q_b", [queryRank, heads * headSize]),
    matrix("attn_kv_a_mqa", [width, KV_RANK + ROTARY]),
    norm("attn_kv_a_norm", KV_RANK),
    // This is stored transposed, so its gain is set for an input of KV_RANK numbers.
    matrix("attn_k_b", [headSize - ROTARY, KV_RANK, heads], Math.sqrt((headSize - ROTARY) / KV_RANK)),
    matrix("attn_v_b", [KV_RANK, headSize, heads]),
    matrix("attn_output", [heads * headSize, width]),
    norm("ffn_norm", width),
  ];
  const dense = gatedMatrices(width, size.denseFeedForward);
  const mixture = [
    // The chosen experts get similar weights, so the output changes a lot when rounding flips a choice. The gain
    // cancels `EXPERT_SCALE`, which would amplify that change.
    ...feedForward(size, 1 / EXPERT_SCALE),
    vector("exp_probs_b.bias", [experts.count], 0.01),
    ...gatedMatrices(width, size.feedForward, "_shexp"),
  ];
  return {
    architecture: "deepseek2",
    settings: {
      ...settingsOf(size),
      vocab_size: tokens,
      feed_forward_length: size.denseFeedForward,
      leading_dense_block_count: 1,
      "attention.layer_norm_rms_epsilon": 1e-5,
      "attention.q_lora_rank": queryRank,
      "attention.kv_lora_rank": KV_RANK,
      "attention.key_length": KV_RANK + ROTARY,
      "attention.value_length": KV_RANK,
      "attention.key_length_mla": headSize,
      "attention.value_length_mla": headSize,
      "rope.dimension_count": ROTARY,
      expert_shared_count: 1,
      expert_gating_func: SIGMOID_GATING,
      expert_weights_scale: EXPERT_SCALE,
      expert_weights_norm: true,
    },
    weights: [
      ...ends(size, tokens),
      ...layers(size.layers, (index) => [...attention, ...(index === 0 ? dense : mixture)]),
    ],
  };
}
