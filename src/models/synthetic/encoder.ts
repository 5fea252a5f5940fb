import { layerNorm, layers, linear, type Weight } from "./blueprint.ts";

/** The size of an image or audio encoder. */
export interface EncoderSize {
  layers: number;
  width: number;
  feedForward: number;
  heads: number;
}

export const TINY_ENCODER: EncoderSize = { layers: 1, width: 128, feedForward: 256, heads: 2 };

/** An encoder's layers and its last norm. `attention` makes the queries, keys and values. */
export function encoder(prefix: "v" | "a", attention: Weight[], size = TINY_ENCODER): Weight[] {
  const { width, feedForward } = size;
  const layer = [
    ...layerNorm("ln1", width),
    ...attention,
    ...linear("attn_out", width, width),
    ...layerNorm("ln2", width),
    ...linear("ffn_up", width, feedForward),
    ...linear("ffn_down", feedForward, width),
  ];
  return [...layers(size.layers, () => layer, `${prefix}.blk`), ...layerNorm(`${prefix}.post_ln`, width)];
}
