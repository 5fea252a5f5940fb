import { readFile } from "node:fs/promises";
import { writeAtomically } from "./atomic.ts";
import { messageOf, UserError } from "./errors.ts";

/**
 * The JSON of a file that the engine wrote, or nothing if it is missing or is not JSON. A file that cannot be read
 * throws, since a caller that took it for damaged would delete it, or advise the user to.
 */
export async function readStoredJson(path: string): Promise<unknown> {
  const text = await readFile(path, "utf8").catch((error) => {
    if (["ENOENT", "ENOTDIR", "EISDIR"].includes(error.code)) return "";
    throw new UserError(`cannot read ${path}: ${messageOf(error)}`);
  });
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** Stores what could be found out again, so a cache folder that cannot be written is no error. */
export function rememberJson(path: string, value: unknown): Promise<void> {
  return writeAtomically(path, (file) => Bun.write(file, JSON.stringify(value))).catch(() => {});
}
