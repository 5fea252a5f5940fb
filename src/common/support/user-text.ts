import { readFileSync } from "node:fs";
import { decodeUserText } from "./decode-text.ts";
import { isSystemError, messageOf, UserError } from "./errors.ts";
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
    const cause = isSystemError(error) ? CAUSES[error.code] : undefined;
    throw new UserError(`cannot read ${path}: ${cause ?? messageOf(error)}`);
  }
}
