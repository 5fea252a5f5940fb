import {
  type Blueprint,
  computed,
  constant,
  layers,
  matrix,
  norm,
  type Setting,
  vector,
  type Weight,
} from "./blueprint.ts";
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
export type Mtp = "none" | "inside" | "alone";

/** Qwen3.5 and its successors, whose layers are gated delta nets and attention. A mixture has one shared expert. */
export function qwen35(size: Qwen35Size, tokens: number, mtp: Mtp = "none"): Blueprint {
  const { width, experts } = size;
  const predictor = [
    predictorInput(size),
    norm("nextn.enorm", width),
    norm("nextn.hnorm", width),
    norm("nextn.shared_head_norm", width, size.confidence),
  ];
  const rest = [norm("post_attention_norm", width), ...feedForward(size), ...(experts ? sharedExpert(size) : [])];
  function layer(index: number): Weight[] {
    if (index === size.layers) return [...attention(size, true), ...rest, ...predictor];
    if (mtp === "alone") return [];
    return [...(attends(size, index) ? attention(size, true) : [norm("attn_norm", width), ...deltaNet(size)]), ...rest];
  }
  return {
    architecture: experts ? "qwen35moe" : "qwen35",
    settings: hybridSettings(size, mtp),
    weights: [...ends(size, tokens), ...layers(layerCount(size, mtp), layer)],
  };
}

export function layerCount(size: Size, mtp: Mtp): number {
  return size.layers + (mtp === "none" ? 0 : 1);
}

/** Whether a layer is attention. The MTP layer, which follows the last, always is. */
export function attends({ layers, period = 2 }: Qwen35Size, index: number): boolean {
  return index === layers || (index + 1) % period === 0;
}

export function hybridSettings(size: Qwen35Size, mtp: Mtp): Record<string, Setting> {
  const { experts, period = 2, rotary = size.headSize } = size;
  const { keyHeads, valueHeads, headSize } = deltaHeads(size);
  requireAttention(size.layers, period);
  return {
    ...settingsOf({ ...size, layers: layerCount(size, mtp) }),
    ...(experts && { expert_shared_feed_forward_length: size.feedForward }),
    ...(mtp !== "none" && { nextn_predict_layers: 1 }),
    full_attention_interval: period,
    "rope.dimension_count": rotary,
    "rope.dimension_sections": [11, 11, 10, 0],
    ...stateSettings(valueHeads * headSize, headSize, valueHeads, keyHeads),
  };
}

function deltaHeads({ deltaNet, kvHeads, heads, headSize }: Qwen35Size) {
  return deltaNet ?? { keyHeads: kvHeads, valueHeads: heads, headSize };
}

/** A delta net after its norm. If it is `merged`, the matrices that read the same input are stored in pairs. */
export function deltaNet(size: Qwen35Size, merged = false): Weight[] {
  const { keyHeads, valueHeads, headSize } = deltaHeads(size);
  const [channels, inner] = [(2 * keyHeads + valueHeads) * headSize, valueHeads * headSize];
  const from = (name: string, rows: number) => matrix(name, [size.width, rows]);
  return [
    ...(merged ? [from("attn_qkv_gate", channels + inner)] : [from("attn_qkv", channels), from("attn_gate", inner)]),
    matrix("ssm_conv1d", [CONVOLUTION, channels], 0.25, "F32"),
    constant("ssm_dt.bias", [valueHeads], 0),
    constant("ssm_a", [valueHeads], -FORGETTING),
    ...(merged
      ? [from("ssm_beta_alpha", 2 * valueHeads)]
      : [from("ssm_alpha", valueHeads), from("ssm_beta", valueHeads)]),
    norm("ssm_norm", headSize),
    matrix("ssm_out", [inner, size.width]),
  ];
}

export function sharedExpert({ width, feedForward }: Size): Weight[] {
  return [
    vector("ffn_gate_inp_shexp.weight", [width], 1 / Math.sqrt(width)),
    ...gatedMatrices(width, feedForward, "_shexp"),
  ];
}

export function predictorInput({ width, randomPredictor }: Pick<Qwen35Size, "width" | "randomPredictor">): Weight {
  return randomPredictor ? matrix("nextn.eh_proj", [2 * width, width]) : mostlyEmbedding(width);
}

/** An MTP input matrix of mostly the token's embedding and a little hidden state, so that some drafts are accepted. */
function mostlyEmbedding(width: number): Weight {
  const at = (index: number) => {
    const [row, column] = [Math.floor(index / (2 * width)), index % (2 * width)];
    return column === row ? 4 : Number(column === row + width);
  };
  return computed("nextn.eh_proj.weight", [2 * width, width], at);
}
