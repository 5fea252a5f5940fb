import type { ContentPart } from "../../chat/types.ts";
import { invalid } from "../http/errors.ts";
import { LIMITS } from "../limits.ts";

/** The image in a data URL. Any other URL is refused: the server fetches nothing that a request names. */
export function imageFromUrl(url: string, field: string): ContentPart {
  const header = /^data:[^,]{0,200};base64,/i.exec(url)?.[0];
  if (!header) throw invalid(field, "must be a base64 data URL: the server fetches no URL and reads no file");
  return imageFromBase64(url.slice(header.length), field);
}

/** An image whose header says that it is small enough to decode. */
export function imageFromBase64(base64: string, field: string): ContentPart {
  const bytes = Buffer.from(base64, "base64");
  const size = imageSize(bytes);
  if (!size) throw invalid(field, "is not a PNG, JPEG, GIF or BMP image: convert it to one of these");
  const [width, height] = size;
  if (width * height > LIMITS.imagePixels) {
    throw invalid(field, `is ${width}x${height}, over the limit of ${LIMITS.imagePixels} pixels: scale it down`);
  }
  return { kind: "image", bytes };
}

type Size = [width: number, height: number];

function imageSize(file: Buffer): Size | undefined {
  if (file.length < 26) return undefined;
  const has = (text: string, at = 0) => file.toString("latin1", at, at + text.length) === text;
  if (has("\x89PNG") && has("IHDR", 12)) return [file.readUInt32BE(16), file.readUInt32BE(20)];
  if (has("GIF8")) return [file.readUInt16LE(6), file.readUInt16LE(8)];
  if (has("BM") && file.readUInt32LE(14) === 12) return [file.readUInt16LE(18), file.readUInt16LE(20)];
  // A negative height means that the rows run downwards.
  if (has("BM")) return [file.readUInt32LE(18), Math.abs(file.readInt32LE(22))];
  return has("\xff\xd8") ? jpegSize(file) : undefined;
}

/** Walks the segments to the frame header, passing over any thumbnail inside them. */
function jpegSize(file: Buffer): Size | undefined {
  for (let at = 2; at + 9 <= file.length; ) {
    const marker = file.readUInt8(at + 1);
    if (file[at] !== 0xff || marker === 0xff) at++;
    else if (marker >= 0xc0 && marker <= 0xc2) return [file.readUInt16BE(at + 7), file.readUInt16BE(at + 5)];
    else at += 2 + file.readUInt16BE(at + 2);
  }
  return undefined;
}
