import { Type } from "@sinclair/typebox";
import { Count, Layers, Maybe } from "../checkpoint.ts";
import { LayerTypes, textSettings } from "../language-model.ts";
import type { Converted, Source } from "../weights.ts";
import { convertDecoder } from "./decoder.ts";

/** llama.cpp leaves the rotary embedding out of every fourth layer, and reads no key that says otherwise. */
const UNROTATED_EVERY = 4;

const DEFAULTS = { num_key_value_heads: 4, rope_theta: 2_000_000, tie_word_embeddings: true };

const Config = Type.Object({
  num_hidden_layers: Layers,
  no_rope_layer_interval: Maybe(Count),
  /** Despite its name, this has a 1 for each layer that is rotated. */
  no_rope_layers: Maybe(Type.Array(Type.Integer())),
  layer_types: LayerTypes("full_attention"),
});

/** Converts SmolLM3, which is a Llama with some layers that see no positions. */
export function convertSmolLm3(source: Source, given: unknown): Promise<Converted> {
  const { checkpoint } = source;
  const settings = textSettings(checkpoint, given, DEFAULTS);
  const config = checkpoint.check("config.json", Config, settings);
  const rotatedLayers = (interval: number) =>
    Array.from({ length: config.num_hidden_layers }, (_, index) => Number((index + 1) % interval > 0));
  const rotated = config.no_rope_layers ?? rotatedLayers(config.no_rope_layer_interval ?? UNROTATED_EVERY);
  if (!rotatedLayers(UNROTATED_EVERY).every((each, index) => each === rotated[index])) {
    throw checkpoint.unknown("its no_rope_layers, which are not every fourth");
  }
  return convertDecoder("smollm3", source, settings);
}
