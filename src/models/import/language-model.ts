import { type Static, Type } from "@sinclair/typebox";
import { typed } from "../gguf/metadata.ts";
import { type Checkpoint, Count, Maybe, Size } from "./checkpoint.ts";
import type { Keys } from "./keys.ts";
import { relevant } from "./tensors.ts";
import { convertTokenizer } from "./tokenizer/convert.ts";
import { TransformerConfig, transformerKeys } from "./transformer.ts";
import { type Converted, type Source, Weights } from "./weights.ts";

/** The settings that every model that generates text has. */
export const LanguageConfig = Type.Composite([
  TransformerConfig,
  Type.Object({
    num_key_value_heads: Maybe(Count),
    head_dim: Maybe(Size),
    rms_norm_eps: Type.Number(),
    tie_word_embeddings: Maybe(Type.Boolean()),
    is_causal: Maybe(Type.Literal(true)),
  }),
]);
type LanguageConfig = Static<typeof LanguageConfig>;

export const Silu = Type.Object({ hidden_act: Maybe(Type.Literal("silu")) });

export const ATTENTION_NAMES = {
  "self_attn.q_proj": "attn_q",
  "self_attn.k_proj": "attn_k",
  "self_attn.v_proj": "attn_v",
  "self_attn.o_proj": "attn_output",
};
export const FEED_FORWARD_NAMES = { "mlp.gate_proj": "ffn_gate", "mlp.up_proj": "ffn_up", "mlp.down_proj": "ffn_down" };

const TEXT_PREFIX = /^(model\.(language_model\.|text_model\.)?|language_model\.(model\.)?)/;
const NOT_TEXT =
  /^(visual|vision_embedder|(vision|audio)_tower|multi_modal_projector|embed_(vision|audio))\.|rotary_emb\.inv_freq$/;

/** A checkpoint without its vision and audio tensors. */
export function textPart(source: Source): Source {
  return { ...source, tensors: relevant(source.tensors, TEXT_PREFIX, NOT_TEXT) };
}

/** The text model's weights, with its embedding and output head copied. llama.cpp needs no head if the two are tied. */
export function textWeights(source: Source, tied: boolean | null | undefined): Weights {
  const weights = new Weights(textPart(source));
  weights.copyWeights({ embed_tokens: "token_embd" });
  if (!tied || weights.has("lm_head.weight")) weights.copyWeights({ lm_head: "output" });
  return weights;
}

const Nested = Type.Object({ text_config: Maybe(Type.Object({})), tie_word_embeddings: Maybe(Type.Boolean()) });

/** The text model's settings. `defaults` holds what `transformers` assumes for those that a config leaves out. */
export function textSettings(checkpoint: Checkpoint, settings: unknown, defaults: object = {}): object {
  const { text_config, ...outer } = checkpoint.check("config.json", Nested, settings);
  const tied = outer.tie_word_embeddings;
  return { ...defaults, ...(text_config ?? outer), ...(typeof tied === "boolean" && { tie_word_embeddings: tied }) };
}

export function headsOf(config: LanguageConfig) {
  const heads = config.num_attention_heads;
  return {
    heads,
    keyHeads: config.num_key_value_heads ?? heads,
    headSize: config.head_dim ?? config.hidden_size / heads,
  };
}

/** A whole language model. The keys in `parts` get the architecture's prefix, and override the usual ones. */
export async function languageModel(
  architecture: string,
  checkpoint: Checkpoint,
  config: LanguageConfig,
  ...parts: Converted[]
): Promise<Converted> {
  const { keyHeads, headSize } = headsOf(config);
  const own: Keys = {
    "attention.head_count_kv": keyHeads,
    "attention.key_length": headSize,
    "attention.value_length": headSize,
    "attention.layer_norm_rms_epsilon": typed.f32(config.rms_norm_eps),
  };
  for (const { keys } of parts) Object.assign(own, keys);
  const keys = {
    ...transformerKeys(architecture, config, own),
    ...(await samplingKeys(checkpoint)),
    ...(await convertTokenizer(checkpoint, config.vocab_size, config)),
  };
  return { keys, tensors: parts.flatMap(({ tensors }) => tensors) };
}

/**
 * Caps the context at the sliding window, for an architecture whose window llama.cpp ignores. Beyond the window, its
 * output would be wrong.
 */
export function contextWithin(config: LanguageConfig, window: number | null | undefined): Keys {
  return window && window < config.max_position_embeddings ? { context_length: window } : {};
}

/** For each layer, whether it is of this kind. It follows the config's `layer_types`, or else `byDefault`. */
export function layersOfKind(
  checkpoint: Checkpoint,
  config: { num_hidden_layers: number; layer_types?: string[] | null },
  kind: string,
  byDefault: (index: number) => boolean,
): boolean[] {
  const { num_hidden_layers: length, layer_types: types } = config;
  if (types && types.length !== length) throw checkpoint.unknown(`${types.length} layer_types for ${length} layers`);
  return Array.from({ length }, (_, index) => (types ? types[index] === kind : byDefault(index)));
}

export const LayerTypes = (...kinds: string[]) =>
  Maybe(Type.Array(Type.Union(kinds.map((kind) => Type.Literal(kind)))));

const GenerationConfig = Type.Intersect([
  Type.Record(Type.String(), Type.Unknown()),
  Type.Object({ top_k: Maybe(Type.Integer({ minimum: -1, maximum: 2 ** 31 - 1 })) }),
]);

async function samplingKeys(checkpoint: Checkpoint): Promise<Keys> {
  const config = (await checkpoint.optionalJson("generation_config.json", GenerationConfig)) ?? {};
  const given = (value: unknown, type = typed.f32) => (typeof value === "number" ? type(value) : undefined);
  return {
    "general.sampling.top_k": given(config.top_k, typed.i32),
    "general.sampling.top_p": given(config.top_p),
    "general.sampling.min_p": given(config.min_p),
    "general.sampling.temp": given(config.temperature),
    "general.sampling.penalty_repeat": given(config.repetition_penalty),
  };
}
