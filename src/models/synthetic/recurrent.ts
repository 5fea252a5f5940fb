import { type Blueprint, constant, layers, matrix, norm, type Weight } from "./blueprint.ts";
import { attention, ends, feedForward, type Size, settingsOf } from "./transformer.ts";

const CONVOLUTION = 4;
/** A state loses about this share of itself at each token, so it remembers thousands of them. */
const FORGETTING = 0.0005;

/** Where the multi-token-prediction layer is: nowhere, after the model's own layers, or in a file by itself. */
export type Mtp = "none" | "inside" | "alone";

/** Qwen3.5, whose layers are gated delta nets and attention by turns. */
export function qwen35(size: Size, tokens: number, mtp: Mtp = "none"): Blueprint {
  const { width, heads, kvHeads, headSize } = size;
  const channels = (2 * kvHeads + heads) * headSize;
  const deltaNet = [
    norm("attn_norm", width),
    matrix("attn_qkv", [width, channels]),
    matrix("attn_gate", [width, heads * headSize]),
    matrix("ssm_conv1d", [CONVOLUTION, channels], 0.25, "F32"),
    constant("ssm_dt.bias", [heads], 0),
    constant("ssm_a", [heads], -FORGETTING),
    matrix("ssm_alpha", [width, heads]),
    matrix("ssm_beta", [width, heads]),
    norm("ssm_norm", headSize),
    matrix("ssm_out", [heads * headSize, width]),
  ];
  const predictor = [
    mostlyEmbedding(width),
    norm("nextn.enorm", width),
    norm("nextn.hnorm", width),
    norm("nextn.shared_head_norm", width, size.confidence),
  ];
  const rest = [norm("post_attention_norm", width), ...feedForward(size)];
  function layer(index: number): Weight[] {
    if (index === size.layers) return [...attention(size, true), ...rest, ...predictor];
    if (mtp === "alone") return [];
    return [...(index % 2 === 0 ? deltaNet : attention(size, true)), ...rest];
  }
  const count = size.layers + (mtp === "none" ? 0 : 1);
  return {
    architecture: "qwen35",
    settings: {
      ...settingsOf({ ...size, layers: count }),
      ...(mtp !== "none" && { nextn_predict_layers: 1 }),
      full_attention_interval: 2,
      "rope.dimension_count": headSize,
      "rope.dimension_sections": [11, 11, 10, 0],
      ...stateSettings(heads * headSize, headSize, heads, kvHeads),
    },
    weights: [...ends(size, tokens), ...layers(count, layer)],
  };
}

/** A Mamba-2 layer that is twice as wide inside as the model, and whose output is of size `gain`. */
export function mambaLayer(width: number, state: number, headSize: number, gain = 1): Weight[] {
  const inner = 2 * width;
  const heads = inner / headSize;
  const channels = inner + 2 * state;
  return [
    norm("attn_norm", width),
    matrix("ssm_in", [width, inner + channels + heads]),
    matrix("ssm_conv1d", [CONVOLUTION, channels], 1, "F32"),
    // This centres what follows the SiLU. Otherwise its mean piles up in the state and drowns the tokens.
    constant("ssm_conv1d.bias", [channels], -0.6),
    constant("ssm_dt.bias", [heads], 0),
    constant("ssm_a", [1, heads], -FORGETTING),
    constant("ssm_d", [1, heads], 1),
    constant("ssm_norm.weight", [inner, 1], 1),
    matrix("ssm_out", [inner, width], gain),
  ];
}

/** Mamba-2, which has no attention at all. */
export function mamba2(size: Size, tokens: number): Blueprint {
  const { width, headSize } = size;
  const state = 128;
  return {
    architecture: "mamba2",
    settings: {
      context_length: 131072,
      block_count: size.layers,
      embedding_length: width,
      feed_forward_length: 0,
      "attention.head_count": 0,
      "attention.layer_norm_rms_epsilon": 1e-6,
      ...stateSettings(2 * width, state, (2 * width) / headSize, 1),
    },
    weights: [...ends(size, tokens), ...layers(size.layers, () => mambaLayer(width, state, headSize))],
  };
}

/** Passes the token's embedding on with a little of the hidden state, so that some of the drafts are accepted. */
function mostlyEmbedding(width: number): Weight {
  const at = (index: number) => {
    const [row, column] = [Math.floor(index / (2 * width)), index % (2 * width)];
    return column === row ? 4 : Number(column === row + width);
  };
  return { kind: "computed", name: "nextn.eh_proj.weight", shape: [2 * width, width], at };
}

export function stateSettings(inner: number, state: number, heads: number, groups: number) {
  return {
    "ssm.conv_kernel": CONVOLUTION,
    "ssm.inner_size": inner,
    "ssm.state_size": state,
    "ssm.time_step_rank": heads,
    "ssm.group_count": groups,
  };
}
