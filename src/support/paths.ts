import { homedir } from "node:os";
import { join, resolve } from "node:path";

/** An absolute path, with a leading `~` expanded: launchers and config files pass it on unexpanded. */
export function userPath(path: string): string {
  return resolve(path.replace(/^~(?=$|\/)/, homedir()));
}

/** A path under the folder of everything that can be made again: `ENGINE_CACHE_DIR`, else the XDG cache. */
export function cachePath(...parts: string[]): string {
  return join(baseFolder("ENGINE_CACHE_DIR", "XDG_CACHE_HOME", "~/.cache"), ...parts);
}

/** A path under the folder of what the user installed or recorded: `ENGINE_DATA_DIR`, else the XDG data folder. */
export function dataPath(...parts: string[]): string {
  return join(baseFolder("ENGINE_DATA_DIR", "XDG_DATA_HOME", "~/.local/share"), ...parts);
}

function baseFolder(own: string, xdg: string, fallback: string): string {
  return userPath(process.env[own] || join(process.env[xdg] || fallback, "engine"));
}
