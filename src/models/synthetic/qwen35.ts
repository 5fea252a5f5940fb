import { type Blueprint, computed, constant, layers, matrix, norm, vector, type Weight } from "./blueprint.ts";
import { CONVOLUTION, FORGETTING, requireAttention, stateSettings } from "./recurrent.ts";
import { attention, ends, feedForward, gatedMatrices, type Size, settingsOf } from "./transformer.ts";

export interface Qwen35Size extends Size {
  /** Every `period`th layer is attention, and the others are delta nets. By default every second. */
  period?: number;
  /** By default the delta nets have the heads of the attention layers. */
  deltaNet?: { keyHeads: number; valueHeads: number; headSize: number };
  /** How many dimensions of a head are rotated. By default all. */
  rotary?: number;
  /** Makes the MTP input matrix random, so that it can have a real file's type. Almost no draft is then accepted. */
  randomPredictor?: boolean;
}

/** Where the multi-token-prediction layer is: nowhere, after the model's own layers, or in a file by itself. */
type Mtp = "none" | "inside" | "alone";

/** Qwen3.5 and its successors, whose layers are gated delta nets and attention. A mixture has one shared expert. */
export function qwen35(size: Qwen35Size, tokens: number, mtp: Mtp = "none"): Blueprint {
  const { width, experts, period = 2, rotary = size.headSize } = size;
  const { keyHeads = size.kvHeads, valueHeads = size.heads, headSize = size.headSize } = size.deltaNet ?? {};
  requireAttention(size.layers, period);
  const channels = (2 * keyHeads + valueHeads) * headSize;
  const deltaNet = [
    norm("attn_norm", width),
    matrix("attn_qkv", [width, channels]),
    matrix("attn_gate", [width, valueHeads * headSize]),
    matrix("ssm_conv1d", [CONVOLUTION, channels], 0.25, "F32"),
    constant("ssm_dt.bias", [valueHeads], 0),
    constant("ssm_a", [valueHeads], -FORGETTING),
    matrix("ssm_alpha", [width, valueHeads]),
    matrix("ssm_beta", [width, valueHeads]),
    norm("ssm_norm", headSize),
    matrix("ssm_out", [valueHeads * headSize, width]),
  ];
  const predictor = [
    size.randomPredictor ? matrix("nextn.eh_proj", [2 * width, width]) : mostlyEmbedding(width),
    norm("nextn.enorm", width),
    norm("nextn.hnorm", width),
    norm("nextn.shared_head_norm", width, size.confidence),
  ];
  const sharedExpert = [
    vector("ffn_gate_inp_shexp.weight", [width], 1 / Math.sqrt(width)),
    ...gatedMatrices(width, size.feedForward, "_shexp"),
  ];
  const rest = [norm("post_attention_norm", width), ...feedForward(size), ...(experts ? sharedExpert : [])];
  function layer(index: number): Weight[] {
    if (index === size.layers) return [...attention(size, true), ...rest, ...predictor];
    if (mtp === "alone") return [];
    return [...((index + 1) % period === 0 ? attention(size, true) : deltaNet), ...rest];
  }
  const count = size.layers + (mtp === "none" ? 0 : 1);
  return {
    architecture: experts ? "qwen35moe" : "qwen35",
    settings: {
      ...settingsOf({ ...size, layers: count }),
      ...(experts && { expert_shared_feed_forward_length: size.feedForward }),
      ...(mtp !== "none" && { nextn_predict_layers: 1 }),
      full_attention_interval: period,
      "rope.dimension_count": rotary,
      "rope.dimension_sections": [11, 11, 10, 0],
      ...stateSettings(valueHeads * headSize, headSize, valueHeads, keyHeads),
    },
    weights: [...ends(size, tokens), ...layers(count, layer)],
  };
}

/** An MTP input matrix of mostly the token's embedding and a little hidden state, so that some drafts are accepted. */
function mostlyEmbedding(width: number): Weight {
  const at = (index: number) => {
    const [row, column] = [Math.floor(index / (2 * width)), index % (2 * width)];
    return column === row ? 4 : Number(column === row + width);
  };
  return computed("nextn.eh_proj.weight", [2 * width, width], at);
}
