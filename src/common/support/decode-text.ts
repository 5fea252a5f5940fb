import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import { UserError } from "./errors.ts";

/** Decodes text as editors save it: UTF-8, or UTF-16 with a byte-order mark, and with any line endings. */
export function decodeUserText(bytes: Uint8Array, name: string): string {
  const encoding = getBOMEncoding(bytes) ?? "utf-8";
  // UTF-16 with no mark is often valid UTF-8, with a zero byte beside each ASCII character. No real text has one.
  if (encoding === "utf-8" && bytes.includes(0)) {
    throw new UserError(`${name} has zero bytes, so it is binary or UTF-16 with no byte-order mark: save it as UTF-8`);
  }
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch {
    // Guessing a code page could silently misread an accented name, so the user is asked to convert the file.
    const before = new TextDecoder(encoding).decode(bytes).split("\ufffd")[0] ?? "";
    const line = before.split("\n").length;
    throw new UserError(`${name}, line ${line}: not UTF-8, nor UTF-16 with a byte-order mark: save it as UTF-8`);
  }
}
