import { existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { replace } from "../system/files.ts";

/** Lets `write` fill a temporary file, then moves it to `path`. Readers never see a partial file. */
export async function writeAtomically(path: string, write: (temporary: string) => Promise<unknown>): Promise<void> {
  // The temporary name is ASCII, because `streamPath` cannot handle other file names on Windows.
  const temporary = join(
    dirname(path),
    `${basename(path).replace(/[^ -~]/g, "_")}.${crypto.randomUUID().slice(0, 8)}.partial`,
  );
  await mkdir(dirname(path), { recursive: true });
  try {
    await write(temporary);
    await replace(temporary, path);
  } finally {
    await rm(temporary, { recursive: true, force: true });
  }
}

/** Makes a content-addressed folder unless it exists. Losing a race to another process is success. */
export async function ensureFolder(path: string, fill: (temporary: string) => Promise<unknown>): Promise<string> {
  if (existsSync(path)) return path;
  try {
    await writeAtomically(path, async (temporary) => {
      await mkdir(temporary);
      await fill(temporary);
    });
  } catch (error) {
    if (!existsSync(path)) throw error;
  }
  return path;
}
