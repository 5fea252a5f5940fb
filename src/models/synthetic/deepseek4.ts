import { typed } from "../gguf/metadata.ts";
import { type Blueprint, computed, constant, layers, matrix, norm, vector, type Weight } from "./blueprint.ts";
import { layerCount, type Mtp, predictorInput } from "./qwen35.ts";
import {
  ends,
  feedForward,
  gatedMatrices,
  type Indexer,
  indexerSettings,
  type Size,
  STREAMS,
  settingsOf,
} from "./transformer.ts";

export interface DeepSeek4Size extends Size {
  experts: { count: number; used: number };
  queryRank: number;
  /** The heads' results pass in so many groups through matrices of this rank. */
  output: { groups: number; rank: number };
  window: number;
  /** Its `chosen` counts compressed rows. */
  indexer: Indexer;
  /** So many layers come first that attend over their window alone. */
  plainLayers: number;
  /** So many layers come first whose experts follow from the token, by a table. */
  hashedLayers: number;
}

/** After the plain layers, those that compress 4 tokens to a row alternate with those that compress 128. */
const [LIGHT, HEAVY] = [4, 128];
const ROTARY = 64;
const SQRT_SOFTPLUS_GATING = 4;
const EXPERT_SCALE = 1.5;
const SWIGLU_LIMIT = 10;

/** DeepSeek V4: several residual streams, and attention over a short window and over compressed rows. */
export function deepseek4(size: DeepSeek4Size, tokens: number, mtp: Exclude<Mtp, "alone"> = "none"): Blueprint {
  const { width, heads, headSize, queryRank, output, indexer, experts, plainLayers } = size;
  const count = layerCount(size, mtp);
  const ratios = Array.from({ length: count }, (_, index) => {
    if (index < plainLayers || index === size.layers) return 0;
    return (index - plainLayers) % 2 === 0 ? LIGHT : HEAVY;
  });
  const connection = (name: string, rows: number, scales: number) => [
    matrix(`${name}_fn`, [STREAMS * width, rows]),
    vector(`${name}_base.weight`, [rows], 0.5),
    constant(`${name}_scale.weight`, [scales], 1),
  ];
  function compressor(name: string, ratio: number, rowSize: number): Weight[] {
    // A lightly compressed row draws on the four tokens before its own too, through a second half of each matrix.
    const rows = (ratio === LIGHT ? 2 : 1) * rowSize;
    return [
      matrix(`${name}_compressor_kv`, [width, rows]),
      matrix(`${name}_compressor_gate`, [width, rows]),
      vector(`${name}_compressor_ape.weight`, [rows, ratio], 1),
      norm(`${name}_compressor_norm`, rowSize, size.focus),
    ];
  }
  const attention = [
    norm("attn_norm", width),
    vector("attn_sinks.weight", [heads], 1),
    matrix("attn_q_a", [width, queryRank]),
    norm("attn_q_a_norm", queryRank),
    matrix("attn_q_b", [queryRank, heads * headSize]),
    matrix("attn_kv", [width, headSize]),
    norm("attn_kv_a_norm", headSize, size.focus),
    matrix("attn_output_a", [(heads * headSize) / output.groups, output.rank * output.groups]),
    // The keys are also the values, so this gain cancels the focus.
    matrix("attn_output_b", [output.rank * output.groups, width], 1 / size.focus),
  ];
  const scorer = [
    matrix("indexer.proj", [width, indexer.heads]),
    matrix("indexer.attn_q_b", [queryRank, indexer.heads * indexer.headSize]),
    ...compressor("indexer", LIGHT, indexer.headSize),
  ];
  // A token's experts are consecutive, so that they differ. The odd factor spreads the tokens over all of them.
  const expertAt = (index: number) => (37 * Math.floor(index / experts.used) + (index % experts.used)) % experts.count;
  const layer = (index: number, ratio = ratios[index]): Weight[] => [
    ...["hc_attn", "hc_ffn"].flatMap((name) => connection(name, (2 + STREAMS) * STREAMS, 3)),
    ...attention,
    ...(ratio ? compressor("attn", ratio, headSize) : []),
    ...(ratio === LIGHT ? scorer : []),
    norm("ffn_norm", width),
    ...feedForward(size, 1 / EXPERT_SCALE),
    index < size.hashedLayers
      ? computed("ffn_gate_tid2eid.weight", [experts.used, tokens], expertAt, "I32")
      : vector("exp_probs_b.bias", [experts.count], 0.01),
    ...gatedMatrices(width, size.feedForward, "_shexp"),
    ...(index === size.layers ? [predictorInput(size), norm("nextn.enorm", width), norm("nextn.hnorm", width)] : []),
  ];
  return {
    architecture: "deepseek4",
    settings: {
      ...settingsOf({ ...size, layers: count }),
      ...indexerSettings(indexer),
      ...(mtp !== "none" && { nextn_predict_layers: 1 }),
      "attention.q_lora_rank": queryRank,
      "attention.sliding_window": size.window,
      "attention.output_group_count": output.groups,
      "attention.output_lora_rank": output.rank,
      "attention.compress_ratios": ratios,
      "attention.compress_rope_freq_base": typed.f32(160_000),
      "rope.dimension_count": ROTARY,
      "rope.scaling.type": "yarn",
      "rope.scaling.factor": typed.f32(16),
      "rope.scaling.original_context_length": 65_536,
      "hyper_connection.count": STREAMS,
      "hyper_connection.sinkhorn_iterations": 20,
      "hyper_connection.epsilon": 1e-6,
      hash_layer_count: size.hashedLayers,
      expert_shared_count: 1,
      expert_gating_func: SQRT_SOFTPLUS_GATING,
      expert_weights_scale: EXPERT_SCALE,
      expert_weights_norm: true,
      swiglu_clamp_exp: typed.f32(SWIGLU_LIMIT),
    },
    weights: [...ends(size, tokens), ...connection("output_hc", STREAMS, 1), ...layers(count, layer)],
  };
}
