import { typed } from "../gguf/metadata.ts";
import { type Blueprint, layers, matrix, norm, type Setting, table, type Weight } from "./blueprint.ts";

export interface Size {
  layers: number;
  width: number;
  feedForward: number;
  heads: number;
  kvHeads: number;
  headSize: number;
  experts?: { count: number; used: number };
  /** Whether the embedding is also the head. */
  tied?: boolean;
  /** The context that the model was trained for. */
  context?: number;
  ropeBase?: number;
  /**
   * How many times larger the embedding is than a layer's output. Layers of full strength amplify rounding, and their
   * outputs for different tokens grow alike, until all tokens choose the same experts.
   */
  embeddingSize?: number;
  /** The standard deviation of attention scores. Above 1 a few tokens take most of the attention. */
  focus: number;
  /** The standard deviation of the logits. */
  confidence: number;
}

/** The part of sparse attention that scores earlier tokens, of which the `chosen` best are then read. */
export interface Indexer {
  heads: number;
  headSize: number;
  chosen: number;
}

/** The residual streams of a model with hyper-connections. */
export const STREAMS = 4;

export function indexerSettings({ heads, headSize, chosen }: Indexer): Record<string, Setting> {
  return {
    "attention.indexer.head_count": heads,
    "attention.indexer.key_length": headSize,
    "attention.indexer.top_k": chosen,
  };
}

export function settingsOf(size: Size): Record<string, Setting> {
  const { experts, context = 131072, ropeBase = 1e6 } = size;
  return {
    context_length: context,
    block_count: size.layers,
    embedding_length: size.width,
    feed_forward_length: size.feedForward,
    "attention.head_count": size.heads,
    "attention.head_count_kv": size.kvHeads,
    "attention.key_length": size.headSize,
    "attention.value_length": size.headSize,
    "attention.layer_norm_rms_epsilon": 1e-6,
    "rope.freq_base": typed.f32(ropeBase),
    ...(experts && {
      expert_count: experts.count,
      expert_used_count: experts.used,
      expert_feed_forward_length: size.feedForward,
    }),
  };
}

/** The embedding, the last norm and the head. A `scaled` architecture multiplies embeddings by √width itself. */
export function ends({ width, tied, confidence, embeddingSize }: Size, tokens: number, scaled = false): Weight[] {
  const last = norm("output_norm", width, confidence);
  if (tied) return [matrix("token_embd", [width, tokens]), last];
  const embedding = scaled
    ? matrix("token_embd", [width, tokens])
    : table("token_embd", width, tokens, undefined, embeddingSize);
  return [embedding, last, matrix("output", [width, tokens])];
}

/** Attention with normalized queries and keys. A gated one has a second query matrix in the same tensor. */
export function attention({ width, heads, kvHeads, headSize, focus }: Size, gated = false): Weight[] {
  return [
    norm("attn_norm", width),
    matrix("attn_q", [width, heads * headSize * (gated ? 2 : 1)]),
    matrix("attn_k", [width, kvHeads * headSize]),
    matrix("attn_v", [width, kvHeads * headSize]),
    norm("attn_q_norm", headSize, focus),
    norm("attn_k_norm", headSize),
    matrix("attn_output", [heads * headSize, width]),
  ];
}

/** The three matrices of a gated feed-forward network, or stacks of them. */
export function gatedMatrices(width: number, inner: number, suffix = "", stack: number[] = [], gain = 1): Weight[] {
  return [
    matrix(`ffn_gate${suffix}`, [width, inner, ...stack]),
    matrix(`ffn_up${suffix}`, [width, inner, ...stack]),
    matrix(`ffn_down${suffix}`, [inner, width, ...stack], gain),
  ];
}

export function router(width: number, experts: number): Weight {
  return matrix("ffn_gate_inp", [width, experts], 1, "F32");
}

export function feedForward({ width, feedForward: inner, experts }: Size, gain = 1): Weight[] {
  if (!experts) return gatedMatrices(width, inner, "", [], gain);
  return [router(width, experts.count), ...gatedMatrices(width, inner, "_exps", [experts.count], gain)];
}

function qwen3Layers(size: Size): Weight[] {
  return layers(size.layers, () => [...attention(size), norm("ffn_norm", size.width), ...feedForward(size)]);
}

/** Qwen3, dense or a mixture of experts. */
export function qwen3(size: Size, tokens: number): Blueprint {
  return {
    architecture: size.experts ? "qwen3moe" : "qwen3",
    settings: settingsOf(size),
    weights: [...ends(size, tokens), ...qwen3Layers(size)],
  };
}

/** Gemma 3, whose layers alternate between sliding-window and full attention. */
export function gemma3(size: Size, tokens: number, window: number): Blueprint {
  const layer = [
    ...attention(size),
    ...["post_attention_norm", "ffn_norm"].map((name) => norm(name, size.width)),
    ...feedForward(size),
    norm("post_ffw_norm", size.width, 0.5),
  ];
  return {
    architecture: "gemma3",
    settings: { ...settingsOf(size), "attention.sliding_window": window, "attention.sliding_window_pattern": 2 },
    weights: [...ends(size, tokens, true), ...layers(size.layers, () => layer)],
  };
}

/** A DFlash drafter. It reads the layers `read` of a model of the same width, and uses its embedding and head. */
export function dflash(size: Size, read: number[], block: number): Blueprint {
  return {
    architecture: "dflash",
    settings: { ...settingsOf(size), block_size: block, target_layers: read },
    weights: [
      matrix("fc", [read.length * size.width, size.width]),
      norm("enc.output_norm", size.width),
      norm("output_norm", size.width, size.confidence),
      ...qwen3Layers(size),
    ],
  };
}
