// The architectures that `kernels/architectures` adds.
import { type Blueprint, constant, layers, linear, matrix, norm, type Weight } from "./blueprint.ts";
import { mambaLayer, requireAttention, stateSettings } from "./recurrent.ts";
import { ends, type Size, settingsOf } from "./transformer.ts";

/** ZAYA1, whose router has a state of `router` numbers. */
export function zaya(size: Size, tokens: number, experts: number, router: number): Blueprint {
  const { width, heads, kvHeads, headSize, feedForward: inner } = size;
  const [queries, keys] = [heads * headSize, kvHeads * headSize];
  const scaling = (name: string) => [norm(name, width), constant(`${name}.bias`, [width], 0)];
  const layer = (index: number): Weight[] => [
    norm("attn_norm", width),
    matrix("attn_q", [width, queries]),
    matrix("attn_k", [width, keys]),
    matrix("cca_val_proj1", [width, keys / 2]),
    matrix("cca_val_proj2", [width, keys / 2]),
    ...linear("ssm_conv1d", 2, queries + keys, "F32"),
    matrix("cca_conv_grp", [headSize, queries + keys, 2], 1, "F32"),
    constant("cca_conv_grp.bias", [queries + keys], 0),
    norm("cca_k_scale", kvHeads, size.focus),
    matrix("attn_output", [queries, width]),
    norm("post_attention_norm", width),
    ...linear("ffn_gate_inp", width, router, "F32"),
    ...(index > 0 ? [norm("zaya_router_eda", router, 0.5)] : []),
    norm("ffn_norm", router),
    ...linear("ffn_gate", router, router, "F32"),
    ...linear("zaya_router_mlp2", router, router, "F32"),
    matrix("zaya_router_mlp4", [router, experts + 1], 1, "F32"),
    constant("zaya_router_biases.weight", [experts + 1], 0),
    matrix("ffn_gate_up_exps", [width, 2 * inner, experts]),
    matrix("ffn_down_exps", [inner, width, experts]),
    ...["hs", "res", "hs_mlp", "res_mlp"].flatMap((part) => scaling(`res_scale_${part}`)),
  ];
  return {
    architecture: "zaya",
    settings: {
      ...settingsOf(size),
      "rope.dimension_count": headSize / 2,
      expert_count: experts,
      expert_used_count: 1,
      expert_feed_forward_length: router,
      "ssm.conv_kernel": 2,
    },
    weights: [...ends(size, tokens), ...scaling("input_hidden_states_scale"), ...layers(size.layers, layer)],
  };
}

const ZAMBA = { state: 64, headSize: 64, blocks: 2, adapterRank: 128 };

/** Zamba2, in which every `period`th layer runs one of two shared blocks. */
export function zamba2(size: Size, tokens: number, period: number): Blueprint {
  const { width, heads, kvHeads, headSize, feedForward: inner } = size;
  requireAttention(size.layers, period);
  const block = [
    norm("post_attention_norm", 2 * width),
    matrix("attn_q", [2 * width, heads * headSize], size.focus / Math.SQRT2),
    matrix("attn_k", [2 * width, kvHeads * headSize]),
    matrix("attn_v", [2 * width, kvHeads * headSize]),
    matrix("attn_output", [heads * headSize, width]),
    norm("ffn_norm", width),
    matrix("ffn_up", [width, 2 * inner]),
    matrix("ffn_down", [inner, width]),
  ];
  const own = [
    matrix("ffn_gate_up_adapter_a", [width, ZAMBA.adapterRank], 1, "F32"),
    matrix("ffn_gate_up_adapter_b", [ZAMBA.adapterRank, 2 * inner], 0.3, "F32"),
    matrix("ssm_mix", [width, width]),
  ];
  const hybrid = Array.from({ length: size.layers }, (_, index) => (index + 1) % period === 0);
  // Later layers are weakened, because many random layers at full strength amplify rounding errors until no two kernels
  // agree and `engine check` cannot judge them.
  const laterGain = Math.min(1, 6 / size.layers);
  const layer = (index: number) => [
    ...mambaLayer(width, ZAMBA.state, ZAMBA.headSize, index === 0 ? 1 : laterGain),
    ...(hybrid[index] ? own : []),
    ...(hybrid[index] && index < ZAMBA.blocks * period ? block : []),
  ];
  return {
    architecture: "zamba2",
    settings: {
      ...settingsOf(size),
      ...stateSettings(2 * width, ZAMBA.state, (2 * width) / ZAMBA.headSize, 1),
      "attention.head_count_kv": hybrid.map((has) => (has ? kvHeads : 0)),
      ffn_gate_up_adapter_rank: ZAMBA.adapterRank,
    },
    weights: [...ends(size, tokens), ...layers(size.layers, layer)],
  };
}
