import { Type } from "@sinclair/typebox";
import { type Entries, typed } from "../../gguf/metadata.ts";
import { Count, Maybe } from "../checkpoint.ts";
import { contextWithin, headsOf, LanguageConfig, languageKeys, Silu, textPart } from "../language-model.ts";
import { PartialRopeConfig, ropeFields } from "../rope.ts";
import { computed } from "../tensor-math.ts";
import type { Converted } from "../tensors.ts";
import type { Source } from "../weights.ts";
import { Weights } from "../weights.ts";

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

  const weights = new Weights(textPart(source));
  weights.copyEnds(config.tie_word_embeddings);
  weights.copyWeights({ norm: "output_norm" });
  for (let index = 0; index < config.num_hidden_layers; index++) weights.layer(index).copyWeights(LAYER);

  const own: Entries = [
    ["rope.freq_base", typed.f32(base)],
    ["rope.dimension_count", typed.u32(rotated)],
    ["rope.scaling.original_context_length", typed.u32(original)],
    ...contextWithin(config, config.sliding_window),
  ];
  if (rope.kind !== "default") {
    const stretch = Math.max(1, config.max_position_embeddings / original);
    own.push(["rope.scaling.attn_factor", typed.f32(Math.sqrt(1 + Math.log(stretch) / Math.log(original)))]);
    for (const length of ["long", "short"] as const) {
      const factors = rope[`${length}_factor`];
      if (factors?.length !== rotated / 2)
        throw checkpoint.unknown(`a ${length}_factor without ${rotated / 2} numbers`);
      weights.put(
        `rope_factors_${length}.weight`,
        computed([factors.length], async () => Float32Array.from(factors)),
      );
    }
  }
  return { metadata: await languageKeys("phi3", checkpoint, config, own), tensors: weights.finish() };
}
