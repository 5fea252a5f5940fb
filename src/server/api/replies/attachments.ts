import { isUtf8 } from "node:buffer";
import { imageMeta } from "image-meta";
import { attempt } from "../../../common/support/attempt.ts";
import { audioFormat } from "../../../common/support/audio-format.ts";
import { exifOrientation } from "../../../common/support/exif.ts";
import type { ContentPart } from "../../chat/types.ts";
import { LIMITS } from "../limits.ts";

const IMAGE_TYPES: readonly unknown[] = ["png", "jpg", "gif", "bmp", "webp"];

/** A file that the request only names, by a URL or by the id of an upload. */
export function notInline(field: string): ContentPart {
  return unusable(field, "is not base64 data: send a data URL, since the server fetches no URL and reads no file");
}

export function video(field: string): ContentPart {
  return unusable(field, "is video: send text, an image, audio or a PDF");
}

/** A recording, as base64 or a data URL. */
export function audioFrom(data: string | undefined, field: string): ContentPart {
  const bytes = inlineBytes(data);
  if (!bytes) return notInline(field);
  const format = audioFormat(bytes);
  return format
    ? { kind: "audio", format, bytes }
    : unusable(field, "is not WAV, MP3 or FLAC audio: convert it to one of these");
}

/** The image in a data URL. Some clients send a PDF in the same way. */
export function imageFromUrl(url: string, field: string): ContentPart {
  const base64 = dataOf(url);
  return base64 === undefined ? notInline(field) : imageFromBase64(base64, field);
}

export function imageFromBase64(base64: string, field: string): ContentPart {
  return imageOrPdf(Buffer.from(base64, "base64"), field);
}

/**
 * A PDF, an image or a text, as base64 or a data URL. Its bytes decide which, since clients often give a wrong media
 * type.
 */
export function fileFrom(data: string | undefined, field: string, name?: string): ContentPart[] {
  const bytes = inlineBytes(data);
  if (!bytes) return [notInline(field)];
  const isText = !isPdf(bytes) && !bytes.includes(0) && isUtf8(bytes);
  const part: ContentPart = isText
    ? { kind: "text", text: new TextDecoder().decode(bytes) }
    : imageOrPdf(bytes, field, "a PDF, text in UTF-8, or ");
  return name ? [{ kind: "text", text: `[File: ${name}]` }, part] : [part];
}

/**
 * An attachment that cannot be used. It fails the request if it is in the last user message, and becomes a note
 * elsewhere.
 */
function unusable(field: string, problem: string): ContentPart {
  return { kind: "unusable", field, problem };
}

/** The bytes of base64 or of a data URL. Any other URL gives none. */
function inlineBytes(data?: string): Buffer | undefined {
  if (data === undefined || /^\w+:\/\//.test(data.slice(0, 20))) return undefined;
  return Buffer.from(dataOf(data) ?? data, "base64");
}

function dataOf(url: string): string | undefined {
  const header = /^data:[^,]{0,200};base64,/i.exec(url)?.[0];
  return header && url.slice(header.length);
}

function isPdf(bytes: Buffer): boolean {
  return /^(\xef\xbb\xbf)?\s*%PDF-/.test(bytes.toString("latin1", 0, 1024));
}

function imageOrPdf(bytes: Buffer, field: string, alternatives = ""): ContentPart {
  if (isPdf(bytes)) return { kind: "convertible", format: "pdf", bytes, field };
  const header = attempt(() => imageMeta(bytes));
  if (!header || !IMAGE_TYPES.includes(header.type)) {
    return unusable(field, `is not ${alternatives}a PNG, JPEG, WebP, GIF or BMP image: convert it to one of these`);
  }
  const { type, width, height, orientation = 1 } = header;
  if (width * height > LIMITS.imagePixels) {
    return unusable(field, `is ${width}x${height}, over the limit of ${LIMITS.imagePixels} pixels: scale it down`);
  }
  // The worker's decoder knows neither WebP nor EXIF.
  if (type === "webp") return { kind: "convertible", format: "webp", bytes, field };
  if (type === "png" && exifOrientation(bytes) > 1) return { kind: "convertible", format: "png", bytes, field };
  return orientation > 1 ? { kind: "convertible", format: "jpeg", bytes, field } : { kind: "image", bytes };
}
