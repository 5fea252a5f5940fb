import { readdir, rm, stat } from "node:fs/promises";
import { join, sep } from "node:path";
import { cachePath } from "../../common/support/paths.ts";
import { byValue, type Use } from "./tier.ts";

/** The file in each namespace that says which model its blocks belong to. */
export const ABOUT_FILE = "about.json";

export interface About {
  /** The path of the model's file. */
  model: string;
  device: string;
}

export const BLOCK_SUFFIX = ".kv";

interface StoredFile extends Use {
  path: string;
  /** The folder of one model, runtime and settings. */
  namespace: string;
  bytes: number;
}

/** The disk cache of all models. */
export function promptCachePath(...parts: string[]): string {
  return cachePath("prompts", ...parts);
}

/** Nothing if the namespace's `ABOUT_FILE` is missing or damaged. */
export function aboutOf(root: string, namespace: string): Promise<Partial<About> | undefined> {
  return Bun.file(join(root, namespace, ABOUT_FILE))
    .json()
    .catch(() => undefined);
}

/**
 * Deletes every namespace of a model's file except one. The others were written under other settings, devices or
 * releases.
 */
export async function eraseModel(root: string, model: string, except: string): Promise<void> {
  for (const namespace of await readdir(root).catch(() => [])) {
    if (namespace === except || (await aboutOf(root, namespace))?.model !== model) continue;
    await rm(join(root, namespace), { recursive: true, force: true });
  }
}

/**
 * Every block in the disk cache, and any that a killed process left half written. Other processes may delete them
 * meanwhile.
 */
export async function storedFiles(root: string): Promise<StoredFile[]> {
  const entries = await readdir(root, { recursive: true }).catch(() => []);
  const files = entries
    .filter((entry) => entry.includes(BLOCK_SUFFIX))
    .map(async (entry) => {
      const [namespace = "", name = ""] = entry.split(sep);
      const found = await stat(join(root, entry)).catch(() => undefined);
      return found ? { path: join(root, entry), namespace, name, bytes: found.size, usedAt: found.mtimeMs } : [];
    });
  return (await Promise.all(files)).flat();
}

/** Deletes blocks until at most `bytes` are left, and returns those deleted. */
export async function sweep(root: string, bytes: number): Promise<StoredFile[]> {
  const files = (await storedFiles(root)).sort(byValue);
  let kept = 0;
  const surplus = files.filter((file) => {
    kept += file.bytes;
    return kept > bytes;
  });
  await Promise.all(surplus.map(({ path }) => rm(path, { force: true })));
  return surplus;
}
