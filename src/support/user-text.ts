import { readFileSync } from "node:fs";
import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import { messageOf, UserError } from "./errors.ts";
import { userPath } from "./paths.ts";

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a folder",
  EACCES: "permission denied",
};

/** A text file as people's editors save it: UTF-8 or UTF-16, with or without a BOM, and any line ends. */
export function readUserText(path: string): string {
  const bytes = readBytes(path);
  // UTF-16 with no BOM, which earlier releases read, shows in the zero byte of its first character.
  const encoding = getBOMEncoding(bytes) ?? ["utf-16be", "utf-16le"][bytes.indexOf(0)] ?? "utf-8";
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes).replace(/\r\n?/g, "\n");
  } catch {
    // Guessing a code page would misread an accented name in silence.
    const before = new TextDecoder(encoding).decode(bytes).split("\ufffd")[0] ?? "";
    throw new UserError(`${path}, line ${before.split("\n").length}: not UTF-8 or UTF-16 text: save it as UTF-8`);
  }
}

function readBytes(path: string): Uint8Array {
  try {
    return readFileSync(userPath(path));
  } catch (error) {
    const code = error instanceof Error && "code" in error ? String(error.code) : "";
    throw new UserError(`cannot read ${path}: ${CAUSES[code] ?? messageOf(error)}`);
  }
}
