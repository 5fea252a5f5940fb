import { readFile } from "node:fs/promises";
import { attempt } from "./attempt.ts";
import { messageOf, UserError } from "./errors.ts";

/**
 * Reads a JSON file that the engine wrote, or gives undefined if it is missing or is not JSON. An unreadable file
 * throws, because a caller that took it for damaged would delete it or tell the user to.
 */
export async function readStoredJson(path: string): Promise<unknown> {
  const text = await readFile(path, "utf8").catch((error) => {
    if (["ENOENT", "ENOTDIR", "EISDIR"].includes(error.code)) return "";
    throw new UserError(`cannot read ${path}: ${messageOf(error)}`);
  });
  return attempt(() => JSON.parse(text));
}
