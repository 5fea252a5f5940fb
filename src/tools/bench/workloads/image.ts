import { randomFillSync } from "node:crypto";
import { firstToken, type Workload } from "./workload.ts";

/** The side of the square of random pixels that is scaled up to make a picture. */
const SEED_SIDE = 64;

/** A JPEG file of blurred blotches, which compresses about as a photograph does. No server has seen it. */
function freshPicture(side: number): Promise<Buffer> {
  const headerBytes = 54;
  const bmp = Buffer.alloc(headerBytes + 3 * SEED_SIDE ** 2);
  bmp.write("BM");
  // The file's size, a reserved word, where the pixels start, and the second header's size, width and height.
  bmp.set(new Uint8Array(Uint32Array.of(bmp.length, 0, headerBytes, 40, SEED_SIDE, SEED_SIDE).buffer), 2);
  // One plane of 24 bits a pixel.
  bmp.set([1, 0, 24], 26);
  randomFillSync(bmp, headerBytes);
  return new Bun.Image(bmp).resize(side, side).jpeg().buffer();
}

/** A question about a square picture whose side has this many pixels. */
export function image(side: number): Workload {
  return {
    streams: 1,
    async run({ client, fresh }) {
      const url = `data:image/jpeg;base64,${(await freshPicture(side)).toString("base64")}`;
      const content = [
        { type: "image_url", image_url: { url } },
        { type: "text", text: fresh(16) },
      ];
      return [firstToken(await client.chat([{ role: "user", content }], 1))];
    },
  };
}
