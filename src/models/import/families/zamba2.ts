import { type Static, Type } from "@sinclair/typebox";
import { typed } from "../../gguf/metadata.ts";
import { Count, Maybe, Size } from "../checkpoint.ts";
import { headsOf, LanguageConfig, LayerTypes, languageModel, layersOfKind, textWeights } from "../language-model.ts";
import { convertRope, RopeConfig } from "../rope.ts";
import { decay, reshaped, withAdapter } from "../tensor-math.ts";
import type { Converted, Source, Weights } from "../weights.ts";

const Config = Type.Composite([
  Type.Omit(LanguageConfig, ["intermediate_size"]),
  RopeConfig,
  Type.Object({
    intermediate_size: Maybe(Count),
    hidden_act: Maybe(Type.Literal("gelu")),
    layers_block_type: LayerTypes("hybrid", "mamba", "linear_attention"),
    mamba_d_state: Count,
    mamba_d_conv: Count,
    mamba_expand: Size,
    mamba_ngroups: Count,
    n_mamba_heads: Count,
    num_mem_blocks: Count,
    adapter_rank: Count,
    use_shared_attention_adapter: Maybe(Type.Boolean()),
    use_mem_rope: Maybe(Type.Boolean()),
    // Versions of `transformers` disagree on what this does to the rotary embedding.
    use_long_context: Maybe(Type.Literal(false)),
  }),
]);
type Config = Static<typeof Config>;

const BLOCK = {
  input_layernorm: "post_attention_norm",
  "self_attn.o_proj": "attn_output",
  pre_ff_layernorm: "ffn_norm",
  "feed_forward.gate_up_proj": "ffn_up",
  "feed_forward.down_proj": "ffn_down",
};

/** Converts Zamba2, to the file that the 1bit-MONSTER fork also reads. */
export async function convertZamba2(source: Source, settings: unknown): Promise<Converted> {
  const { checkpoint } = source;
  const given = checkpoint.check("config.json", Config, settings);
  const config = {
    ...given,
    layer_types: given.layers_block_type,
    intermediate_size: given.intermediate_size ?? 4 * given.hidden_size,
    // Attention's input is the hidden state concatenated with the embedding, so it is twice as wide as the model.
    head_dim: Math.floor((2 * given.hidden_size) / given.num_attention_heads),
  };
  const hybrid = layersOfKind(checkpoint, config, "hybrid", () => false);
  if (!hybrid.includes(true)) throw checkpoint.unknown("layers_block_type without a hybrid layer");

  const weights = textWeights(source, config.tie_word_embeddings ?? true);
  weights.copyWeights({ final_layernorm: "output_norm" });
  for (const [index, has] of hybrid.entries())
    copyMamba(weights.layer(index).within(has ? "mamba_decoder." : ""), config);
  const takers = hybrid.flatMap((has, index) => (has ? [index] : []));
  copyBlocks(weights, takers, config);

  const { keyHeads, headSize } = headsOf(config);
  const headsByLayer = hybrid.map((has) => (has ? keyHeads : 0));
  const rope = convertRope(checkpoint, config, headSize);
  const keys = {
    "rope.dimension_count": config.use_mem_rope ? headSize : 0,
    "attention.head_count_kv": typed.array("i32", headsByLayer),
    ffn_gate_up_adapter_rank: config.adapter_rank,
    "ssm.conv_kernel": config.mamba_d_conv,
    "ssm.inner_size": config.mamba_expand * config.hidden_size,
    "ssm.state_size": config.mamba_d_state,
    "ssm.time_step_rank": config.n_mamba_heads,
    "ssm.group_count": config.mamba_ngroups,
  };
  return languageModel("zamba2", checkpoint, config, rope, { keys, tensors: weights.finish() });
}

function copyMamba(layer: Weights, config: Config): void {
  const { n_mamba_heads: heads, mamba_ngroups: groups, mamba_d_conv: taps } = config;
  const inner = config.mamba_expand * config.hidden_size;
  const channels = inner + 2 * groups * config.mamba_d_state;
  layer.copyWeights({ input_layernorm: "attn_norm", "mamba.in_proj": "ssm_in", "mamba.out_proj": "ssm_out" });
  layer.copy({ "mamba.conv1d.bias": "ssm_conv1d.bias", "mamba.dt_bias": "ssm_dt.bias" });
  layer.put("ssm_conv1d.weight", reshaped(layer.take("mamba.conv1d.weight", [channels, 1, taps]), channels, taps));
  layer.put("ssm_a", reshaped(decay(layer.take("mamba.A_log", [heads])), heads, 1));
  layer.put("ssm_d", reshaped(layer.take("mamba.D", [heads]), heads, 1));
  layer.put("ssm_norm.weight", reshaped(layer.take("mamba.norm.weight", [inner]), groups, inner / groups));
}

/**
 * Copies the shared attention blocks, which the layers in `takers` use in rotation. A checkpoint stores each block
 * under the first layer that uses it, together with the adapters of all the layers that do.
 */
function copyBlocks(weights: Weights, takers: number[], config: Config): void {
  const { num_mem_blocks: count, adapter_rank: rank } = config;
  const width = 2 * config.hidden_size;
  for (const [number, home] of takers.slice(0, count).entries()) {
    const block = weights.layer(home).within("shared_transformer.");
    const turns = [...takers.entries()].filter(([turn]) => turn % count === number);
    block.copyWeights(BLOCK);
    for (const [turn, index] of turns) {
      const adapter = block.within(`feed_forward.gate_up_proj_adapter_list.${turn}.`);
      weights.layer(index).put("ffn_gate_up_adapter_a.weight", adapter.take("0.weight"));
      weights.layer(index).put("ffn_gate_up_adapter_b.weight", adapter.take("1.weight"));
    }
    for (const part of ["q", "k", "v"]) {
      if (!config.use_shared_attention_adapter) {
        block.copyWeights({ [`self_attn.${part}_proj`]: `attn_${part}` });
        continue;
      }
      // GGUF has no tensors for these adapters, so each layer gets a copy of the matrix with its adapter merged in.
      const shared = block.take(`self_attn.${part}_proj.weight`, [width, width]);
      for (const [turn, index] of turns) {
        const adapter = block.within(`self_attn.linear_${part}_adapter_list.${turn}.`);
        const [down, up] = [adapter.take("0.weight", [rank, width]), adapter.take("1.weight", [width, rank])];
        weights.layer(index).put(`attn_${part}.weight`, withAdapter(shared, up, down));
      }
    }
  }
  for (const index of takers) {
    weights.layer(index).copyWeights({ linear: "ssm_mix" });
    // Some tools also save a copy of the shared block under each later layer that uses it.
    if (takers.indexOf(index) >= count) weights.layer(index).skip("shared_transformer.");
  }
}
