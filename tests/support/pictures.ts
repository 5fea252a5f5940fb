import { bmp } from "../server/api/images.ts";

export const COLOURS = { red: [220, 0, 0], green: [0, 170, 0], blue: [0, 0, 220] };

/** A BMP file of a disc on white. `width` is a multiple of 4. */
export function disc(colour: keyof typeof COLOURS, width = 128, height = width): Buffer {
  const pixels = Buffer.alloc(3 * width * height, 255);
  for (let index = 0; index < width * height; index++) {
    const distance = Math.hypot((index % width) - width / 2, Math.floor(index / width) - height / 2);
    if (distance < Math.min(width, height) / 3) pixels.set(COLOURS[colour].toReversed(), 3 * index);
  }
  return Buffer.concat([bmp(width, height), pixels]);
}
