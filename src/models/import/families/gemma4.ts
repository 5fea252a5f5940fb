import { type Static, Type } from "@sinclair/typebox";
import { typed } from "../../gguf/metadata.ts";
import { type Checkpoint, Count, Maybe, Size } from "../checkpoint.ts";
import { FEED_FORWARD_NAMES, headsOf, languageModel, textSettings, textWeights } from "../language-model.ts";
import { vectorOf } from "../tensor-math.ts";
import type { Converted, Source, Weights } from "../weights.ts";
import { GEMMA_DEFAULTS, GEMMA_NORMS, GemmaConfig, LocalRope, windowsOf } from "./gemma.ts";

const DEFAULTS = { ...GEMMA_DEFAULTS, hidden_size_per_layer_input: 256, num_kv_shared_layers: 0 };

/** The 12B has no encoders and no embeddings for each layer, but otherwise the same text model. */
export const GEMMA_4_UNIFIED_DEFAULTS = {
  ...DEFAULTS,
  hidden_size_per_layer_input: 0,
  max_position_embeddings: 262_144,
};

const Heads = Type.Object(
  { head_dim: Maybe(Size), num_key_value_heads: Maybe(Count) },
  { additionalProperties: false },
);
const Config = Type.Composite([
  GemmaConfig,
  Type.Object({
    use_bidirectional_attention: Maybe(Type.Literal("vision")),
    rope_parameters: Type.Object({
      full_attention: Type.Object(
        { rope_type: Type.Literal("proportional"), rope_theta: Type.Number(), partial_rotary_factor: Type.Number() },
        { additionalProperties: false },
      ),
      sliding_attention: LocalRope,
    }),
    global_head_dim: Maybe(Size),
    num_global_key_value_heads: Maybe(Count),
    per_layer_config: Maybe(Type.Record(Type.String(), Heads)),
    attention_k_eq_v: Maybe(Type.Boolean()),
    num_kv_shared_layers: Type.Integer({ minimum: 0 }),
    use_double_wide_mlp: Maybe(Type.Boolean()),
    hidden_size_per_layer_input: Maybe(Type.Integer({ minimum: 0 })),
    enable_moe_block: Maybe(Type.Boolean()),
    num_experts: Maybe(Count),
    top_k_experts: Maybe(Count),
    moe_intermediate_size: Maybe(Count),
  }),
]);
type Config = Static<typeof Config>;

/** The 12B would otherwise write the tokens that stand for images and sound. */
const Suppressing = Type.Object({
  suppress_tokens: Maybe(Type.Array(Type.Integer({ minimum: 0, maximum: 2 ** 31 - 1 }))),
});

const LAYER = {
  ...GEMMA_NORMS,
  ...FEED_FORWARD_NAMES,
  "self_attn.q_proj": "attn_q",
  "self_attn.q_norm": "attn_q_norm",
  "self_attn.o_proj": "attn_output",
};
const PER_LAYER_INPUT = {
  per_layer_input_gate: "inp_gate",
  per_layer_projection: "proj",
  post_per_layer_input_norm: "post_norm",
};
const EXPERTS = {
  "router.proj.weight": "ffn_gate_inp.weight",
  "router.scale": "ffn_gate_inp.scale",
  "router.per_expert_scale": "ffn_down_exps.scale",
  "experts.gate_up_proj": "ffn_gate_up_exps.weight",
  "experts.down_proj": "ffn_down_exps.weight",
  "pre_feedforward_layernorm_2.weight": "pre_ffw_norm_2.weight",
  "post_feedforward_layernorm_1.weight": "post_ffw_norm_1.weight",
  "post_feedforward_layernorm_2.weight": "post_ffw_norm_2.weight",
};

/** Converts Gemma 4's text model. */
export async function convertGemma4(source: Source, given: unknown, defaults = DEFAULTS): Promise<Converted> {
  const { checkpoint } = source;
  const config = checkpoint.check("config.json", Config, textSettings(checkpoint, given, defaults));
  const { full_attention: rope, sliding_attention: localRope } = config.rope_parameters;
  const { sliding, keys: windowKeys } = windowsOf(checkpoint, config, localRope.rope_theta);
  const [local, full] = [headsOf(config), fullHeads(checkpoint, config)];
  const owners = config.num_hidden_layers - config.num_kv_shared_layers;
  // llama.cpp assumes that the layers which share a KV cache use those of the two layers before them: a sliding-window
  // layer and then a full-attention one.
  if (owners < sliding.length && !(sliding[owners - 2] && sliding[owners - 1] === false)) {
    throw checkpoint.unknown("the layers that its last ones share their keys with");
  }

  const weights = textWeights(source, config.tie_word_embeddings);
  copyTensors(weights, config, sliding, owners);
  // Only the highest frequencies rotate. The others are held still by dividing them by a huge number.
  const turning = Math.floor((full.headSize * rope.partial_rotary_factor) / 2);
  const divisors = Float32Array.from({ length: full.headSize / 2 }, (_, pair) => (pair < turning ? 1 : 1e30));
  weights.put("rope_freqs.weight", vectorOf(divisors));

  const widthOf = (index: number) => config.intermediate_size * (config.use_double_wide_mlp && index >= owners ? 2 : 1);
  const widths = sliding.map((_, index) => widthOf(index));
  const keyHeads = sliding.map((slides) => (slides ? local : full).keyHeads);
  const generation = await checkpoint.optionalJson("generation_config.json", Suppressing);
  const keys = {
    ...windowKeys,
    "rope.freq_base": typed.f32(rope.rope_theta),
    "attention.key_length": full.headSize,
    "attention.key_length_swa": local.headSize,
    "attention.value_length": full.headSize,
    "attention.value_length_swa": local.headSize,
    "rope.dimension_count": full.headSize,
    "rope.dimension_count_swa": local.headSize,
    "attention.head_count_kv": typed.array("i32", keyHeads),
    feed_forward_length: typed.array("i32", widths),
    "attention.shared_kv_layers": config.num_kv_shared_layers,
    embedding_length_per_layer_input: config.hidden_size_per_layer_input ?? 0,
    ...(config.enable_moe_block && {
      expert_count: config.num_experts ?? 0,
      expert_used_count: config.top_k_experts ?? 0,
      expert_feed_forward_length: config.moe_intermediate_size ?? 0,
    }),
  };
  const model = await languageModel("gemma4", checkpoint, config, { keys, tensors: weights.finish() });
  const suppressed = generation?.suppress_tokens;
  return {
    ...model,
    keys: { ...model.keys, "tokenizer.ggml.suppress_tokens": suppressed ? typed.array("i32", suppressed) : undefined },
  };
}

/** The head counts and size of the full-attention layers. Newer configs list them for each layer. */
function fullHeads(checkpoint: Checkpoint, config: Config) {
  const [listed, ...others] = Object.values(config.per_layer_config ?? {});
  if (others.some((other) => !Bun.deepEquals(other, listed))) throw checkpoint.unknown("its per_layer_config");
  const own = listed ?? {
    head_dim: config.per_layer_config ? undefined : (config.global_head_dim ?? 512),
    num_key_value_heads: config.attention_k_eq_v ? config.num_global_key_value_heads : undefined,
  };
  const usual = headsOf(config);
  return { headSize: own.head_dim ?? usual.headSize, keyHeads: own.num_key_value_heads ?? usual.keyHeads };
}

function copyTensors(weights: Weights, config: Config, sliding: boolean[], owners: number): void {
  weights.copyWeights({ norm: "output_norm" });
  if (config.hidden_size_per_layer_input) {
    weights.copyWeights({
      embed_tokens_per_layer: "per_layer_token_embd",
      per_layer_model_projection: "per_layer_model_proj",
      per_layer_projection_norm: "per_layer_proj_norm",
    });
  }
  for (const [index, slides] of sliding.entries()) {
    const layer = weights.layer(index);
    layer.copyWeights(LAYER);
    layer.copy({ layer_scalar: "layer_output_scale.weight" });
    if (index < owners) layer.copyWeights({ "self_attn.k_proj": "attn_k", "self_attn.k_norm": "attn_k_norm" });
    if (index < owners && (slides || !config.attention_k_eq_v)) layer.copyWeights({ "self_attn.v_proj": "attn_v" });
    // Some checkpoints store key and value weights for layers that share another layer's cache and never use them.
    for (const unused of ["self_attn.k_", "self_attn.v_"]) layer.skip(unused);
    if (config.hidden_size_per_layer_input) layer.copyWeights(PER_LAYER_INPUT);
    if (config.enable_moe_block) layer.copy(EXPERTS);
  }
}
