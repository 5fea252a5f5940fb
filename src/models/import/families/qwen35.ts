import { type Static, Type } from "@sinclair/typebox";
import { typed } from "../../gguf/metadata.ts";
import { Count, Maybe, Size } from "../checkpoint.ts";
import {
  ATTENTION_NAMES,
  FEED_FORWARD_NAMES,
  headsOf,
  LanguageConfig,
  LayerTypes,
  languageModel,
  layersOfKind,
  Silu,
  textSettings,
  textWeights,
} from "../language-model.ts";
import { PartialRopeConfig, ropeFields, scaledRope } from "../rope.ts";
import { decay, plusOne, reshaped, selected, stacked, type Tensor } from "../tensor-math.ts";
import type { Converted, Source, Weights } from "../weights.ts";

const Config = Type.Composite([
  LanguageConfig,
  PartialRopeConfig,
  Silu,
  Type.Object({
    layer_types: LayerTypes("linear_attention", "full_attention"),
    full_attention_interval: Maybe(Count),
    attn_output_gate: Maybe(Type.Literal(true)),
    linear_conv_kernel_dim: Size,
    linear_key_head_dim: Size,
    linear_value_head_dim: Size,
    linear_num_key_heads: Size,
    linear_num_value_heads: Size,
  }),
]);
type Config = Static<typeof Config>;

const Mixture = Type.Object({
  num_experts: Size,
  num_experts_per_tok: Count,
  moe_intermediate_size: Count,
  shared_expert_intermediate_size: Count,
});
type Mixture = Static<typeof Mixture>;

/** How M-RoPE divides the frequencies among an image token's three positions, which are equal for text. */
const Sections = Type.Array(Type.Integer({ minimum: 0 }), { minItems: 3, maxItems: 3 });

/** Converts the text model of Qwen3.5 and its successors, with its MTP head if the checkpoint has kept one. */
export async function convertQwen35(
  architecture: "qwen35" | "qwen35moe",
  source: Source,
  given: unknown,
): Promise<Converted> {
  const { checkpoint } = source;
  const settings = textSettings(checkpoint, given);
  const mixture = architecture === "qwen35moe" ? checkpoint.check("config.json", Mixture, settings) : undefined;
  const sized = mixture ? { ...settings, intermediate_size: mixture.moe_intermediate_size } : settings;
  const config = checkpoint.check("config.json", Config, sized);
  const { linear_key_head_dim: size, linear_num_key_heads: keyHeads, linear_num_value_heads: heads } = config;
  if (size !== config.linear_value_head_dim || heads % keyHeads > 0)
    throw checkpoint.unknown("its linear heads' sizes");
  const interval = config.full_attention_interval ?? 4;
  const recurrent = layersOfKind(checkpoint, config, "linear_attention", (index) => (index + 1) % interval > 0);

  const weights = textWeights(source, config.tie_word_embeddings);
  weights.copyWeights({ norm: "output_norm" }, plusOne);
  for (const [index, linear] of recurrent.entries()) copyLayer(weights.layer(index), linear, config, mixture);
  const predicts = weights.has("mtp.fc.weight");
  if (predicts) {
    copyPredictor(weights.within("mtp.", `blk.${recurrent.length}.`), config, mixture);
    recurrent.push(false);
  }

  const { base, rotatedShare = 0.25, scaling } = ropeFields(checkpoint, config);
  const { mrope_section = [11, 11, 10], mrope_interleaved, ...rest } = scaling;
  const rotated = Math.floor(rotatedShare * headsOf(config).headSize);
  const rope = scaledRope(checkpoint, base, rest, rotated);
  const keys = {
    "rope.dimension_count": rotated,
    "rope.dimension_sections": typed.array("i32", [...checkpoint.check("config.json", Sections, mrope_section), 0]),
    block_count: recurrent.length,
    "attention.recurrent_layers": typed.array("bool", recurrent),
    full_attention_interval: interval,
    "ssm.conv_kernel": config.linear_conv_kernel_dim,
    "ssm.state_size": size,
    "ssm.group_count": keyHeads,
    "ssm.time_step_rank": heads,
    "ssm.inner_size": heads * size,
    nextn_predict_layers: predicts ? 1 : undefined,
    expert_count: mixture?.num_experts,
    expert_used_count: mixture?.num_experts_per_tok,
    expert_feed_forward_length: mixture?.moe_intermediate_size,
    expert_shared_feed_forward_length: mixture?.shared_expert_intermediate_size,
  };
  return languageModel(architecture, checkpoint, config, rope, { keys, tensors: weights.finish() });
}

function copyLayer(layer: Weights, linear: boolean, config: Config, mixture?: Mixture): void {
  layer.copyWeights({ input_layernorm: "attn_norm", post_attention_layernorm: "post_attention_norm" }, plusOne);
  if (linear) copyDeltaNet(layer.within("linear_attn."), config);
  else {
    layer.copyWeights(ATTENTION_NAMES);
    layer.copyWeights({ "self_attn.q_norm": "attn_q_norm", "self_attn.k_norm": "attn_k_norm" }, plusOne);
  }
  if (mixture) copyExperts(layer.within("mlp."), config.hidden_size, mixture);
  else layer.copyWeights(FEED_FORWARD_NAMES);
}

function copyPredictor(head: Weights, config: Config, mixture?: Mixture): void {
  copyLayer(head.within("layers.0."), false, config, mixture);
  head.copyWeights({ fc: "nextn.eh_proj" });
  head.copyWeights(
    { pre_fc_norm_embedding: "nextn.enorm", pre_fc_norm_hidden: "nextn.hnorm", norm: "nextn.shared_head_norm" },
    plusOne,
  );
}

function copyDeltaNet(net: Weights, config: Config): void {
  const { linear_key_head_dim: size, linear_num_key_heads: keyHeads, linear_num_value_heads: heads } = config;
  const [width, values, keys] = [config.hidden_size, heads * size, 2 * keyHeads * size];
  // A checkpoint stores the value heads of each key head together. ggml cycles through the key heads instead, so the
  // value heads are reordered to match.
  const byTurns = (tensor: Tensor, headSize: number, { axis = 0, first = 0 } = {}) =>
    selected(tensor, axis, (index) => {
      if (index < first) return index;
      const head = Math.floor((index - first) / headSize);
      return index + ((head % keyHeads) * (heads / keyHeads) + Math.floor(head / keyHeads) - head) * headSize;
    });
  const taps = config.linear_conv_kernel_dim;
  const convolution = reshaped(net.take("conv1d.weight", [keys + values, 1, taps]), keys + values, taps);
  net.put("ssm_conv1d.weight", byTurns(convolution, size, { first: keys }));
  net.put("attn_qkv.weight", byTurns(net.take("in_proj_qkv.weight", [keys + values, width]), size, { first: keys }));
  net.put("attn_gate.weight", byTurns(net.take("in_proj_z.weight", [values, width]), size));
  net.put("ssm_alpha.weight", byTurns(net.take("in_proj_a.weight", [heads, width]), 1));
  net.put("ssm_beta.weight", byTurns(net.take("in_proj_b.weight", [heads, width]), 1));
  net.put("ssm_a", byTurns(decay(net.take("A_log", [heads])), 1));
  net.put("ssm_dt.bias", byTurns(net.take("dt_bias", [heads]), 1));
  net.put("ssm_out.weight", byTurns(net.take("out_proj.weight", [width, values]), size, { axis: 1 }));
  net.copyWeights({ norm: "ssm_norm" });
}

/** A checkpoint stores its experts either as two stacked tensors, or as separate tensors for each expert. */
function copyExperts(block: Weights, width: number, mixture: Mixture): void {
  const { num_experts: count, moe_intermediate_size: inner } = mixture;
  const pairs = block.has("experts.gate_up_proj") && block.takeEach("experts.gate_up_proj", [count, 2 * inner, width]);
  for (const [half, part] of ["gate", "up", "down"].entries()) {
    const shape = part === "down" ? [width, inner] : [inner, width];
    let experts: Tensor[];
    if (!pairs)
      experts = Array.from({ length: count }, (_, at) => block.take(`experts.${at}.${part}_proj.weight`, shape));
    else if (part === "down") experts = block.takeEach("experts.down_proj", [count, ...shape]);
    else experts = pairs.map((pair) => selected(pair, 0, (row) => half * inner + row, inner));
    block.put(`ffn_${part}_exps.weight`, stacked(experts));
    block.copyWeights({ [`shared_expert.${part}_proj`]: `ffn_${part}_shexp` });
  }
  block.copyWeights({ gate: "ffn_gate_inp", shared_expert_gate: "ffn_gate_inp_shexp" });
}
