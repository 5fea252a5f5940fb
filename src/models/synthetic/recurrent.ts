import { UsageError } from "../../common/support/errors.ts";
import { type Blueprint, constant, layers, matrix, norm, type Weight } from "./blueprint.ts";
import { ends, type Size } from "./transformer.ts";

export const CONVOLUTION = 4;
/** The fraction of a recurrent state that decays at each token. At this rate it remembers thousands of tokens. */
export const FORGETTING = 0.0005;

/** Refuses a hybrid that ends before its first attention layer, the `period`th, since llama.cpp aborts on it. */
export function requireAttention(layers: number, period: number): void {
  if (layers >= period) return;
  throw new UsageError(
    `this hybrid needs an attention layer, and its first is layer ${period}: give --layers ${period} or more`,
  );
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
    // This bias centres the SiLU's output on zero. Otherwise its mean accumulates in the state and swamps the tokens.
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

export function stateSettings(inner: number, state: number, heads: number, groups: number) {
  return {
    "ssm.conv_kernel": CONVOLUTION,
    "ssm.inner_size": inner,
    "ssm.state_size": state,
    "ssm.time_step_rank": heads,
    "ssm.group_count": groups,
  };
}
