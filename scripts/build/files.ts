import { existsSync } from "node:fs";
import { cp, readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { contentKey } from "../../src/common/support/hash.ts";

/** Contents by their path in a folder. */
export type Files = Map<string, Buffer>;

/** The files of `folder` that match `pattern`. A folder that is not there has none. */
export async function readFiles(folder: string, pattern = "**/*"): Promise<Files> {
  const paths = existsSync(folder) ? [...new Bun.Glob("**/*").scanSync(folder)].sort() : [];
  const wanted = paths.filter((path) => new Bun.Glob(pattern).match(path));
  return new Map(await Promise.all(wanted.map(async (path) => [path, await readFile(join(folder, path))] as const)));
}

export function filesKey(files: Files): string {
  return contentKey(...[...files].flat());
}

/** Leaves exactly `files` in `folder`. Those that are already right keep their times, so a rebuild skips them. */
export async function mirror(files: Files, folder: string): Promise<void> {
  const present = await readFiles(folder);
  for (const path of present.keys()) if (!files.has(path)) await rm(join(folder, path));
  for (const [path, bytes] of files) if (!present.get(path)?.equals(bytes)) await Bun.write(join(folder, path), bytes);
}

export async function copyMatching(from: string, names: RegExp, to: string): Promise<void> {
  for (const name of await readdir(from)) {
    if (names.test(name)) await cp(join(from, name), join(to, name), { dereference: true });
  }
}
