import { Type } from "@sinclair/typebox";
import { typed } from "../../gguf/metadata.ts";
import { Count, Maybe } from "../checkpoint.ts";
import { contextWithin, LanguageConfig, LayerTypes, textSettings } from "../language-model.ts";
import type { Converted, Source } from "../weights.ts";
import { convertDecoder } from "./decoder.ts";

const Config = Type.Composite([
  LanguageConfig,
  Type.Object({
    model_type: Type.Union([Type.Literal("mistral"), Type.Literal("ministral3")]),
    sliding_window: Maybe(Count),
    layer_types: LayerTypes("full_attention"),
  }),
]);

/** Ministral 3 scales queries by their position, and sets YaRN so that it does not also scale attention. */
const Ministral = Type.Object({
  rope_parameters: Type.Object({
    llama_4_scaling_beta: Type.Number(),
    mscale: Type.Literal(1),
    mscale_all_dim: Type.Literal(1),
    max_position_embeddings: Maybe(Count),
  }),
});

/** Converts Mistral, Ministral 3, or the text model of Mistral 3. */
export function convertMistral(source: Source, given: unknown): Promise<Converted> {
  const { checkpoint } = source;
  const config = checkpoint.check("config.json", Config, textSettings(checkpoint, given));
  const context = contextWithin(config, config.sliding_window);
  if (config.model_type === "mistral") return convertDecoder("llama", source, config, context);

  const { llama_4_scaling_beta, mscale, mscale_all_dim, max_position_embeddings, ...rope_parameters } =
    checkpoint.check("config.json", Ministral, config).rope_parameters;
  const keys = {
    "attention.temperature_scale": typed.f32(llama_4_scaling_beta),
    "rope.scaling.yarn_log_multiplier": typed.f32(mscale_all_dim),
    ...context,
  };
  return convertDecoder("mistral3", source, { ...config, rope_parameters }, keys);
}
