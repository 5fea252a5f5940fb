import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { attempt } from "../support/attempt.ts";

/** The text of a file such as those in `/proc` and `/sys`. It is empty if the file is missing or cannot be read. */
export function readOrEmpty(...path: string[]): string {
  return attempt(() => readFileSync(join(...path), "utf8")) ?? "";
}

/** The names in a folder, or none if it is missing or cannot be read. */
export function listOrEmpty(...path: string[]): string[] {
  return attempt(() => readdirSync(join(...path))) ?? [];
}
