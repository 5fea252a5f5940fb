import { mkdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { lock } from "proper-lockfile";
import { cachePath } from "../../src/common/support/paths.ts";

/** A path in this checkout. */
export function projectPath(...parts: string[]): string {
  return resolve(import.meta.dir, "../..", ...parts);
}

/** A path among the native builds, which all checkouts share. */
export function buildCachePath(...parts: string[]): string {
  return cachePath("build", ...parts);
}

/** Runs `work` while no other build uses `folder`. */
export async function exclusively<T>(folder: string, work: () => Promise<T>): Promise<T> {
  await mkdir(folder, { recursive: true });
  const release = await lock(folder, {
    lockfilePath: join(folder, "lock"),
    stale: 60_000,
    retries: { retries: 3600, factor: 1, minTimeout: 1000 },
  });
  try {
    return await work();
  } finally {
    await release();
  }
}
