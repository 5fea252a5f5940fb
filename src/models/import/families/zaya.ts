import { Type } from "@sinclair/typebox";
import { typed } from "../../gguf/metadata.ts";
import { Count, Maybe, Size } from "../checkpoint.ts";
import type { Keys } from "../keys.ts";
import {
  headsOf,
  LanguageConfig,
  LayerTypes,
  languageModel,
  layersOfKind,
  Silu,
  textWeights,
} from "../language-model.ts";
import { lastAxisFirst, reshaped } from "../tensor-math.ts";
import type { Converted, Source } from "../weights.ts";

const Rope = Type.Object(
  { rope_type: Maybe(Type.Literal("default")), rope_theta: Type.Number(), partial_rotary_factor: Type.Literal(0.5) },
  { additionalProperties: false },
);
const Config = Type.Composite([
  Type.Omit(LanguageConfig, ["intermediate_size"]),
  Silu,
  Type.Object({
    head_dim: Size,
    moe_intermediate_size: Count,
    num_experts: Size,
    num_experts_per_tok: Maybe(Type.Literal(1)),
    router_hidden_size: Count,
    cca_time0: Maybe(Type.Literal(2)),
    cca_time1: Maybe(Type.Literal(2)),
    layer_types: LayerTypes("hybrid", "hybrid_sliding"),
    sliding_window: Maybe(Count),
    rope_parameters: Type.Object({ hybrid: Rope, hybrid_sliding: Maybe(Rope) }),
  }),
]);

const WEIGHTS = {
  input_layernorm: "attn_norm",
  post_attention_layernorm: "post_attention_norm",
  "self_attn.qkv_proj.q_proj": "attn_q",
  "self_attn.qkv_proj.k_proj": "attn_k",
  "self_attn.qkv_proj.v_proj_current": "cca_val_proj1",
  "self_attn.qkv_proj.v_proj_delayed": "cca_val_proj2",
  "self_attn.o_proj": "attn_output",
  "mlp.gate.router_mlp.norm": "ffn_norm",
  "mlp.gate.router_mlp.out_proj": "zaya_router_mlp4",
};
const OTHERS = {
  "self_attn.qkv_proj.conv_qk_depthwise.bias": "ssm_conv1d.bias",
  "self_attn.qkv_proj.conv_qk_grouped.bias": "cca_conv_grp.bias",
  "self_attn.qk_norm.temp": "cca_k_scale.weight",
  "mlp.gate.balancing_biases": "zaya_router_biases.weight",
  "mlp.gate.router_mlp.fc1.bias": "ffn_gate.bias",
  "mlp.experts.gate_up_proj": "ffn_gate_up_exps.weight",
  "mlp.experts.down_proj": "ffn_down_exps.weight",
  ...scaling("post_attention_residual_scale.hidden_states", "res_scale_hs"),
  ...scaling("post_attention_residual_scale.residual", "res_scale_res"),
  ...scaling("post_mlp_residual_scale.hidden_states", "res_scale_hs_mlp"),
  ...scaling("post_mlp_residual_scale.residual", "res_scale_res_mlp"),
};

function scaling(from: string, to: string): Record<string, string> {
  return { [`${from}_scale`]: `${to}.weight`, [`${from}_bias`]: `${to}.bias` };
}

/** Converts ZAYA1 in the layout of `transformers`, to the file that the 1bit-MONSTER fork also reads. */
export async function convertZaya(source: Source, settings: unknown): Promise<Converted> {
  const { checkpoint } = source;
  const given = checkpoint.check("config.json", Config, settings);
  const config = { ...given, intermediate_size: given.moe_intermediate_size };
  const { heads, keyHeads, headSize } = headsOf(config);
  const channels = (heads + keyHeads) * headSize;
  const sliding = layersOfKind(checkpoint, config, "hybrid_sliding", () => false);

  const weights = textWeights(source, config.tie_word_embeddings ?? true);
  weights.copyWeights({ norm: "output_norm" });
  weights.copy(scaling("input_hidden_states", "input_hidden_states_scale"));
  for (const index of sliding.keys()) {
    const layer = weights.layer(index);
    layer.copyWeights(WEIGHTS);
    layer.copy(OTHERS);
    layer.copyLinears({ "mlp.gate.down_proj": "ffn_gate_inp", "mlp.gate.router_mlp.fc2": "zaya_router_mlp2" });
    layer.put("ffn_gate.weight", layer.take("mlp.gate.router_mlp.fc1.weight"), "F32");
    if (index > 0) layer.copy({ "mlp.gate.router_states_scale": "zaya_router_eda.weight" });
    const convolution = layer.within("self_attn.qkv_proj.conv_qk_");
    layer.put("ssm_conv1d.weight", reshaped(convolution.take("depthwise.weight", [channels, 1, 2]), channels, 2));
    layer.put("cca_conv_grp.weight", lastAxisFirst(convolution.take("grouped.weight", [channels, headSize, 2])));
  }

  const { hybrid, hybrid_sliding } = config.rope_parameters;
  const keys: Keys = {
    "rope.dimension_count": headSize / 2,
    "rope.freq_base": typed.f32(hybrid.rope_theta),
    expert_count: config.num_experts,
    expert_used_count: 1,
    expert_feed_forward_length: config.router_hidden_size,
    "ssm.conv_kernel": 2,
  };
  if (sliding.includes(true)) {
    if (!config.sliding_window || !hybrid_sliding) throw checkpoint.unknown("sliding layers without their settings");
    keys["attention.sliding_window"] = config.sliding_window;
    keys["attention.sliding_window_pattern"] = typed.array("bool", sliding);
    keys["rope.freq_base_swa"] = typed.f32(hybrid_sliding.rope_theta);
  }
  return languageModel("zaya", checkpoint, config, { keys, tensors: weights.finish() });
}
