// What Gemma 3 and Gemma 4 have in common.
import { type Static, Type } from "@sinclair/typebox";
import { typed } from "../../gguf/metadata.ts";
import { type Checkpoint, Count, Maybe } from "../checkpoint.ts";
import { LanguageConfig, LayerTypes, layersOfKind } from "../language-model.ts";

export const GEMMA_DEFAULTS = {
  num_attention_heads: 8,
  num_key_value_heads: 4,
  head_dim: 256,
  max_position_embeddings: 131_072,
  rms_norm_eps: 1e-6,
  tie_word_embeddings: true,
};

export const GemmaConfig = Type.Composite([
  LanguageConfig,
  Type.Object({
    hidden_activation: Maybe(Type.Literal("gelu_pytorch_tanh")),
    sliding_window: Count,
    sliding_window_pattern: Maybe(Count),
    layer_types: LayerTypes("sliding_attention", "full_attention"),
    final_logit_softcapping: Maybe(Type.Number()),
  }),
]);

export const LocalRope = Type.Object(
  { rope_type: Maybe(Type.Literal("default")), rope_theta: Type.Number() },
  { additionalProperties: false },
);

export const GEMMA_NORMS = {
  input_layernorm: "attn_norm",
  post_attention_layernorm: "post_attention_norm",
  pre_feedforward_layernorm: "ffn_norm",
  post_feedforward_layernorm: "post_ffw_norm",
};

/** Which layers use a sliding window, and the GGUF keys for the window and for the soft cap on logits. */
export function windowsOf(checkpoint: Checkpoint, config: Static<typeof GemmaConfig>, ropeBase: number) {
  const period = config.sliding_window_pattern ?? 6;
  const sliding = layersOfKind(checkpoint, config, "sliding_attention", (index) => (index + 1) % period > 0);
  const keys = {
    "attention.sliding_window": sliding.includes(true) ? config.sliding_window : 0,
    "attention.sliding_window_pattern": typed.array("bool", sliding),
    "rope.freq_base_swa": typed.f32(ropeBase),
    final_logit_softcapping: typed.f32(config.final_logit_softcapping ?? 0),
  };
  return { sliding, keys };
}
