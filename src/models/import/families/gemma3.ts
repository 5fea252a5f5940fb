import { Type } from "@sinclair/typebox";
import { Count, Maybe } from "../checkpoint.ts";
import {
  ATTENTION_NAMES,
  FEED_FORWARD_NAMES,
  headsOf,
  languageModel,
  textSettings,
  textWeights,
} from "../language-model.ts";
import { convertRope, RopeConfig } from "../rope.ts";
import { mapped, plusOne } from "../tensor-math.ts";
import type { Converted, Source } from "../weights.ts";
import { GEMMA_DEFAULTS, GEMMA_NORMS, GemmaConfig, LocalRope, windowsOf } from "./gemma.ts";

const DEFAULTS = { ...GEMMA_DEFAULTS, vocab_size: 262_208, query_pre_attn_scalar: 256, rope_theta: 1e6 };

const Config = Type.Composite([
  GemmaConfig,
  Type.Pick(RopeConfig, ["rope_theta", "rope_scaling"]),
  Type.Object({
    query_pre_attn_scalar: Count,
    attn_logit_softcapping: Type.Optional(Type.Null()),
    use_bidirectional_attention: Maybe(Type.Literal(false)),
    rope_local_base_freq: Maybe(Type.Number()),
    rope_parameters: Maybe(
      Type.Object({ full_attention: Type.Record(Type.String(), Type.Unknown()), sliding_attention: LocalRope }),
    ),
  }),
]);

/** Converts Gemma 3's text model. */
export async function convertGemma3(source: Source, given: unknown): Promise<Converted> {
  const { checkpoint } = source;
  const config = checkpoint.check("config.json", Config, textSettings(checkpoint, given, DEFAULTS));
  const { heads, headSize } = headsOf(config);
  const globalRope = { ...config, rope_parameters: config.rope_parameters?.full_attention };
  const rope = convertRope(checkpoint, globalRope, headSize);
  const localBase = config.rope_parameters?.sliding_attention.rope_theta ?? config.rope_local_base_freq ?? 10_000;

  // GGUF has no key for the attention scale. llama.cpp infers it from the number of layers, so any difference from the
  // model's own scale has to be corrected in the weights.
  const inferred = config.num_hidden_layers === 62 ? Math.floor(config.hidden_size / heads) : headSize;
  const correction = Math.sqrt(inferred / config.query_pre_attn_scalar);

  const weights = textWeights(source, config.tie_word_embeddings);
  weights.copyWeights({ norm: "output_norm" }, plusOne);
  for (let index = 0; index < config.num_hidden_layers; index++) {
    const layer = weights.layer(index);
    layer.copyWeights({ ...ATTENTION_NAMES, ...FEED_FORWARD_NAMES });
    layer.copyWeights({ ...GEMMA_NORMS, "self_attn.k_norm": "attn_k_norm" }, plusOne);
    layer.copyWeights({ "self_attn.q_norm": "attn_q_norm" }, (norm) => mapped(norm, (each) => (each + 1) * correction));
  }
  const { keys } = windowsOf(checkpoint, config, localBase);
  return languageModel("gemma3", checkpoint, config, rope, { keys, tensors: weights.finish() });
}
