import { Type } from "@sinclair/typebox";
import { typed } from "../../gguf/metadata.ts";
import { Count, Maybe } from "../checkpoint.ts";
import type { Keys } from "../keys.ts";
import { contextWithin, headsOf, LanguageConfig, languageModel, Silu, textWeights } from "../language-model.ts";
import { PartialRopeConfig, ropeFields } from "../rope.ts";
import { vectorOf } from "../tensor-math.ts";
import type { Converted, Source } from "../weights.ts";

const Config = Type.Composite([
  LanguageConfig,
  PartialRopeConfig,
  Silu,
  Type.Object({ sliding_window: Maybe(Count), original_max_position_embeddings: Maybe(Count) }),
]);

const Factors = Type.Array(Type.Number({ exclusiveMinimum: 0 }));
const Rope = Type.Object(
  {
    // Early checkpoints call LongRoPE "su" or "yarn".
    kind: Type.Union(["default", "longrope", "su", "yarn"].map((kind) => Type.Literal(kind))),
    long_factor: Maybe(Factors),
    short_factor: Maybe(Factors),
    original_max_position_embeddings: Maybe(Count),
  },
  { additionalProperties: false },
);

const LAYER = {
  input_layernorm: "attn_norm",
  "self_attn.qkv_proj": "attn_qkv",
  "self_attn.o_proj": "attn_output",
  post_attention_layernorm: "ffn_norm",
  "mlp.gate_up_proj": "ffn_up",
  "mlp.down_proj": "ffn_down",
};

/** Converts Phi-3, Phi-3.5 and Phi-4. */
export async function convertPhi(source: Source, settings: unknown): Promise<Converted> {
  const { checkpoint } = source;
  const config = checkpoint.check("config.json", Config, settings);
  const { base, rotatedShare = 1, scaling } = ropeFields(checkpoint, config);
  const rope = checkpoint.check("config.json", Rope, scaling);
  const rotated = Math.floor(rotatedShare * headsOf(config).headSize);
  const original = config.original_max_position_embeddings ?? rope.original_max_position_embeddings ?? 4096;

  const weights = textWeights(source, config.tie_word_embeddings);
  weights.copyWeights({ norm: "output_norm" });
  for (let index = 0; index < config.num_hidden_layers; index++) weights.layer(index).copyWeights(LAYER);

  const keys: Keys = {
    "rope.freq_base": typed.f32(base),
    "rope.dimension_count": rotated,
    "rope.scaling.original_context_length": original,
    ...contextWithin(config, config.sliding_window),
  };
  if (rope.kind !== "default") {
    const stretch = Math.max(1, config.max_position_embeddings / original);
    keys["rope.scaling.attn_factor"] = typed.f32(Math.sqrt(1 + Math.log(stretch) / Math.log(original)));
    for (const length of ["long", "short"] as const) {
      const factors = rope[`${length}_factor`];
      if (factors?.length !== rotated / 2)
        throw checkpoint.unknown(`a ${length}_factor without ${rotated / 2} numbers`);
      weights.put(`rope_factors_${length}.weight`, vectorOf(factors));
    }
  }
  return languageModel("phi3", checkpoint, config, { keys, tensors: weights.finish() });
}
