import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import { UserError } from "./errors.ts";

/** Text as people's editors save it: UTF-8 or UTF-16, with or without a BOM, and any line ends. */
export function decodeUserText(bytes: Uint8Array, name: string): string {
  // UTF-16 with no BOM, which earlier releases read, shows in the zero byte of its first character.
  const encoding = getBOMEncoding(bytes) ?? ["utf-16be", "utf-16le"][bytes.indexOf(0)] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch {
    // Guessing a code page would misread an accented name in silence.
    const before = new TextDecoder(encoding).decode(bytes).split("\ufffd")[0] ?? "";
    throw new UserError(`${name}, line ${before.split("\n").length}: not UTF-8 or UTF-16 text: save it as UTF-8`);
  }
}
