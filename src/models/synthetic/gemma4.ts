import { UsageError } from "../../common/support/errors.ts";
import { typed } from "../gguf/metadata.ts";
import { type Blueprint, computed, constant, layers, matrix, norm, type Weight } from "./blueprint.ts";
import { attention, ends, gatedMatrices, router, type Size, settingsOf } from "./transformer.ts";

/** `kvHeads` and `headSize` are those of the window layers, and `feedForward` is the dense one. */
export interface Gemma4Size extends Size {
  window: number;
  /** Every `period`th layer attends to the whole context, with heads of its own. */
  period: number;
  global: { kvHeads: number; headSize: number };
  /** Experts work beside the dense feed-forward network. */
  experts?: { count: number; used: number; feedForward: number };
}

/** Gemma normalizes the output of each part of a layer. This is about the size of those outputs in other models. */
const OUTPUT_SIZE = 0.6;

/** Gemma 4 in its large sizes, which have no per-layer embeddings and share no KV cache between layers. */
export function gemma4(size: Gemma4Size, tokens: number): Blueprint {
  const { width, headSize, global, experts, embeddingSize = 1 } = size;
  if (size.layers < 2) throw new UsageError("llama.cpp loads no Gemma 4 of one layer: raise --layers");
  const sliding = Array.from({ length: size.layers }, (_, index) => (index + 1) % size.period !== 0);
  const layer = (index: number) => [
    // A global layer uses its keys as its values.
    ...(sliding[index]
      ? unscaledAttention(size)
      : unscaledAttention({ ...size, ...global }).filter(({ name }) => name !== "attn_v.weight")),
    // The embedding cannot be scaled up by `embeddingSize`, since it may also be the output head. These two norms scale
    // the layers' outputs down instead.
    norm("post_attention_norm", width, OUTPUT_SIZE / embeddingSize),
    norm("post_ffw_norm", width, OUTPUT_SIZE / embeddingSize),
    norm("ffn_norm", width),
    ...gatedMatrices(width, size.feedForward),
    ...(experts ? expertWeights(width, experts) : []),
    constant("layer_output_scale.weight", [1], 1),
  ];
  return {
    architecture: "gemma4",
    settings: {
      ...settingsOf({ ...size, headSize: global.headSize }),
      ...(experts && { expert_feed_forward_length: experts.feedForward }),
      "attention.head_count_kv": sliding.map((slides) => (slides ? size.kvHeads : global.kvHeads)),
      "attention.key_length_swa": headSize,
      "attention.value_length_swa": headSize,
      "attention.sliding_window": size.window,
      "attention.sliding_window_pattern": typed.array("bool", sliding),
      "attention.shared_kv_layers": 0,
      embedding_length_per_layer_input: 0,
      final_logit_softcapping: typed.f32(30),
      "rope.freq_base_swa": typed.f32(10_000),
      "rope.dimension_count": global.headSize,
      "rope.dimension_count_swa": headSize,
    },
    weights: [
      ...ends(size, tokens, true).map((weight) => (weight.name === "output_norm.weight" ? lastNorm(size) : weight)),
      ...(sliding.includes(false) ? [ropeFactors(global.headSize)] : []),
      ...layers(size.layers, layer),
    ],
  };
}

/** Gemma 4 does not divide its attention scores by √headSize, so the norm of the queries does. */
function unscaledAttention(size: Size): Weight[] {
  return attention({ ...size, focus: size.focus / Math.sqrt(size.headSize) });
}

function expertWeights(width: number, { count, feedForward }: NonNullable<Gemma4Size["experts"]>): Weight[] {
  return [
    router(width, count),
    // The router's input is divided by √width before this scales it.
    constant("ffn_gate_inp.scale", [width], Math.sqrt(width)),
    ...["pre_ffw_norm_2", "post_ffw_norm_1", "post_ffw_norm_2"].map((name) => norm(name, width)),
    matrix("ffn_gate_up_exps", [width, 2 * feedForward, count]),
    matrix("ffn_down_exps", [feedForward, width, count]),
    computed("ffn_down_exps.scale", [count], (expert) => 0.75 + (0.5 * expert) / count),
  ];
}

/**
 * The last norm, with alternating signs. Without them a tied head would find the last token's embedding in the hidden
 * state, and the model would repeat that token.
 */
function lastNorm({ width, confidence }: Size): Weight {
  return computed("output_norm.weight", [width], (index) => (index % 2 === 0 ? confidence : -confidence));
}

/** A global layer rotates the first quarter of a head's pairs. A huge divisor holds the others still. */
function ropeFactors(headSize: number): Weight {
  const pairs = headSize / 2;
  return computed("rope_freqs.weight", [pairs], (pair) => (pair < pairs / 4 ? 1 : 1e30));
}
