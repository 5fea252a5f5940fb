import { statfsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { messageOf, UsageError, UserError } from "../../common/support/errors.ts";
import { folderBytes } from "../../common/support/folder-bytes.ts";
import { log } from "../../common/support/log.ts";
import { cachePath } from "../../common/support/paths.ts";
import { GiB } from "../../common/support/units.ts";
import { BUILT_IN } from "../../runtime/embedded.ts";
import type { WeightCache } from "../../runtime/node/serve.ts";

/** The default bound holds the weights of a machine with 128 GB, but takes at most this fraction of the disk's room. */
const DEFAULT_BOUND = { most: 128 * GiB, fraction: 0.5 };

export interface CacheFlags {
  cache?: boolean;
  cacheBytes?: number;
}

/** Where and within what bound a node keeps weights, if it does. A cache that no flag asked for is never an error. */
export async function weightCacheOf(
  { cache, cacheBytes }: CacheFlags,
  runtimeName: string,
): Promise<WeightCache | undefined> {
  if (cache === false || cacheBytes === 0) return undefined;
  const asked = cache === true || cacheBytes !== undefined;
  if (runtimeName !== BUILT_IN) {
    const lack = `the runtime ${runtimeName} has llama.cpp's own cache of weights, which is neither bounded nor checked`;
    if (cacheBytes !== undefined) throw new UsageError(`--cache-disk cannot be kept to, since ${lack}: use --cache`);
    if (!asked) return undefined;
    log.warn(lack);
  }
  const folder = cachePath("node");
  try {
    await mkdir(folder, { recursive: true });
    return { folder, bytes: cacheBytes ?? defaultBound(folder) };
  } catch (error) {
    const cause = `weights cannot be kept in ${folder} (${messageOf(error)}): set ENGINE_CACHE_DIR`;
    if (asked) throw new UserError(cause);
    log.warn(cause);
    return undefined;
  }
}

/** The room includes what the folder holds already, so that the bound does not shrink as the cache fills. */
function defaultBound(folder: string): number {
  const { bavail, bsize } = statfsSync(folder);
  return Math.floor(Math.min(DEFAULT_BOUND.most, DEFAULT_BOUND.fraction * (bavail * bsize + folderBytes(folder))));
}
