import { layerNorm, layers, linear, type Weight } from "./blueprint.ts";

/** The width of every image and audio encoder. */
export const WIDTH = 128;

/** An encoder's one layer and its last norm. `attention` makes the queries, keys and values. */
export function encoder(prefix: "v" | "a", attention: Weight[]): Weight[] {
  const layer = [
    ...layerNorm("ln1", WIDTH),
    ...attention,
    ...linear("attn_out", WIDTH, WIDTH),
    ...layerNorm("ln2", WIDTH),
    ...linear("ffn_up", WIDTH, 2 * WIDTH),
    ...linear("ffn_down", 2 * WIDTH, WIDTH),
  ];
  return [...layers(1, () => layer, `${prefix}.blk`), ...layerNorm(`${prefix}.post_ln`, WIDTH)];
}
