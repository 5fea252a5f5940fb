import { readFileSync } from "node:fs";
import { decodeUserText } from "./decode-text.ts";
import { messageOf, UserError } from "./errors.ts";
import { userPath } from "./paths.ts";

const CAUSES: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a folder",
  EACCES: "permission denied",
};

/** A text file that a user wrote. */
export function readUserText(path: string): string {
  return decodeUserText(readBytes(path), path);
}

function readBytes(path: string): Uint8Array {
  try {
    return readFileSync(userPath(path));
  } catch (error) {
    const code = error instanceof Error && "code" in error ? String(error.code) : "";
    throw new UserError(`cannot read ${path}: ${CAUSES[code] ?? messageOf(error)}`);
  }
}
