import { readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { cachePath } from "../support/paths.ts";

/** Beside a model's blocks: which model they are of, for `engine cache`. */
export const ABOUT_FILE = "about.json";

export const BLOCK_SUFFIX = ".kv";

export interface StoredFile {
  path: string;
  /** The folder of one model, runtime and settings. */
  shelf: string;
  name: string;
  bytes: number;
  usedAt: number;
}

/** The disk cache of all models. */
export function promptCachePath(...parts: string[]): string {
  return cachePath("prompts", ...parts);
}

/** Every block in the disk cache, and any that a killed process left half written. Others may be deleting them. */
export async function storedFiles(root: string): Promise<StoredFile[]> {
  const entries = await readdir(root, { recursive: true }).catch(() => []);
  const files: StoredFile[] = [];
  for (const entry of entries.filter((each) => each.includes(BLOCK_SUFFIX))) {
    const [shelf = "", name = ""] = entry.split("/");
    const found = await stat(join(root, entry)).catch(() => undefined);
    if (found) files.push({ path: join(root, entry), shelf, name, bytes: found.size, usedAt: found.mtimeMs });
  }
  return files;
}

/** Deletes blocks until at most `bytes` are left, and returns those deleted. */
export async function sweep(root: string, bytes: number): Promise<StoredFile[]> {
  // A block is of no use without those before it, so of the blocks of one minute the deepest go first.
  const minute = ({ usedAt }: StoredFile) => Math.floor(usedAt / 60_000);
  const depth = ({ name }: StoredFile) => Number.parseInt(name, 10) || 0;
  const files = (await storedFiles(root)).sort((a, b) => minute(b) - minute(a) || depth(a) - depth(b));
  let kept = 0;
  const surplus = files.filter((file) => {
    kept += file.bytes;
    return kept > bytes;
  });
  for (const { path } of surplus) await rm(path, { force: true });
  return surplus;
}
