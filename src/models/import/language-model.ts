import { type Static, Type } from "@sinclair/typebox";
import { type Entries, typed } from "../gguf/metadata.ts";
import { type Checkpoint, Count, Maybe, Size } from "./checkpoint.ts";
import { relevant } from "./tensors.ts";
import { convertTokenizer } from "./tokenizer/convert.ts";
import { TransformerConfig, transformerKeys } from "./transformer.ts";
import type { Source } from "./weights.ts";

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
const NOT_TEXT = /^(visual|(vision|audio)_tower|multi_modal_projector|embed_(vision|audio))\.|rotary_emb\.inv_freq$/;

/** A checkpoint without its vision and audio tensors. */
export function textPart(source: Source): Source {
  return { ...source, tensors: relevant(source.tensors, TEXT_PREFIX, NOT_TEXT) };
}

const Nested = Type.Object({ text_config: Maybe(Type.Object({})), tie_word_embeddings: Maybe(Type.Boolean()) });

/**
 * The text model's settings. `defaults` holds the values that `transformers` uses for those that a config leaves out.
 */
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

/** All the GGUF keys of a language model. Those in `own` get the architecture's prefix, and override the usual ones. */
export async function languageKeys(
  architecture: string,
  checkpoint: Checkpoint,
  config: LanguageConfig,
  own: Entries,
): Promise<Entries> {
  const { keyHeads, headSize } = headsOf(config);
  const usual: Entries = [
    ["attention.head_count_kv", typed.u32(keyHeads)],
    ["attention.key_length", typed.u32(headSize)],
    ["attention.value_length", typed.u32(headSize)],
    ["attention.layer_norm_rms_epsilon", typed.f32(config.rms_norm_eps)],
  ];
  return [
    ...transformerKeys(architecture, config, [...usual, ...own]),
    ...(await samplingKeys(checkpoint)),
    ...(await convertTokenizer(checkpoint, config.vocab_size, config)),
  ];
}

/**
 * Caps the context at the sliding window, for an architecture whose window llama.cpp ignores. Beyond the window, its
 * output would be wrong.
 */
export function contextWithin(config: LanguageConfig, window: number | null | undefined): Entries {
  return window && window < config.max_position_embeddings ? [["context_length", typed.u32(window)]] : [];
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

const SAMPLING_KEYS = [
  ["top_k", "top_k", typed.i32],
  ["top_p", "top_p", typed.f32],
  ["min_p", "min_p", typed.f32],
  ["temperature", "temp", typed.f32],
  ["repetition_penalty", "penalty_repeat", typed.f32],
] as const;

async function samplingKeys(checkpoint: Checkpoint): Promise<Entries> {
  const config = await checkpoint.optionalJson("generation_config.json", GenerationConfig);
  return SAMPLING_KEYS.flatMap(([field, key, type]): Entries => {
    const value = config?.[field];
    return typeof value === "number" ? [[`general.sampling.${key}`, type(value)]] : [];
  });
}
