import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { usualFolder } from "../system/folders.ts";

/** An absolute path, with a leading `~` expanded: launchers and config files pass it on unexpanded. */
export function userPath(path: string): string {
  return resolve(path.replace(/^~(?=$|[/\\])/, homedir()));
}

/** A path in the cache folder, whose files can all be made again. */
export function cachePath(...parts: string[]): string {
  return join(userPath(process.env.ENGINE_CACHE_DIR || usualFolder("cache")), ...parts);
}

/** A path in the data folder, which holds what the user installed or recorded. */
export function dataPath(...parts: string[]): string {
  return join(userPath(process.env.ENGINE_DATA_DIR || usualFolder("data")), ...parts);
}
