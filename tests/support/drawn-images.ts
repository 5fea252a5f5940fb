import { deflateSync } from "node:zlib";

const SIDE = 64;

/** A square PNG file whose pixels are the RGBA values of `colourAt`. */
export function drawnPng(colourAt: (x: number, y: number) => number[], exif?: Buffer): Buffer {
  const word = (value: number) => Buffer.from(Uint32Array.of(value).buffer).reverse();
  function chunk(name: string, data: Buffer): Buffer {
    const body = Buffer.concat([Buffer.from(name), data]);
    return Buffer.concat([word(data.length), body, word(Bun.hash.crc32(body))]);
  }
  const places = [...Array(SIDE).keys()];
  const rows = places.flatMap((y) => [0, ...places.flatMap((x) => colourAt(x, y))]);
  return Buffer.concat([
    Buffer.from("\x89PNG\r\n\x1a\n", "latin1"),
    chunk("IHDR", Buffer.concat([word(SIDE), word(SIDE), Buffer.of(8, 6, 0, 0, 0)])),
    chunk("IDAT", deflateSync(Buffer.from(rows))),
    ...(exif ? [chunk("eXIf", exif)] : []),
    chunk("IEND", Buffer.of()),
  ]);
}

/** Such a file as a lossless WebP with EXIF data of an even length. */
export async function webpWithExif(png: Buffer, exif: Buffer): Promise<Buffer> {
  const chunk = (name: string, ...data: Buffer[]) =>
    Buffer.concat([Buffer.from(name), Buffer.from(Uint32Array.of(Buffer.concat(data).length).buffer), ...data]);
  const picture = (await new Bun.Image(png).webp({ lossless: true }).buffer()).subarray(12);
  const features = chunk("VP8X", Buffer.of(8, 0, 0, 0, SIDE - 1, 0, 0, SIDE - 1, 0, 0));
  return chunk("RIFF", Buffer.from("WEBP"), features, picture, chunk("EXIF", exif));
}
