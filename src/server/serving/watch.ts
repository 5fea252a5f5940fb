import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { SETTLED_MS } from "./arriving.ts";
import { MAX_DEPTH } from "./models-folder.ts";

/**
 * Polling, unlike the system's notifications, also works for network folders, changed links and editors that save by
 * renaming.
 */
const POLL_MS = 1000;

/** Takes a snapshot of files and folders. Call it before reading them, so that an edit made in between is noticed. */
export async function watchPaths(paths: string[]) {
  const look = async () => (await Promise.all(paths.map((path) => stampOf(path, 0)))).join();
  let seen = await look();
  return {
    /** Calls `onChange` whenever a file changes, or the names under a folder do, until `signal` aborts. */
    async follow(signal: AbortSignal, onChange: () => void | Promise<void>): Promise<void> {
      while (!signal.aborted) {
        await sleep(POLL_MS, undefined, { signal, ref: false }).catch(() => {});
        const now = await look();
        if (now !== seen && !signal.aborted) await onChange();
        seen = now;
      }
    },
  };
}

/**
 * A text that changes when the path does. A folder's time changes when a file is added or removed, so only subfolders,
 * YAML files and weights are looked into.
 */
async function stampOf(path: string, depth: number): Promise<string> {
  const stats = await stat(path).catch(() => undefined);
  if (!stats?.isDirectory())
    return depth === 0 ? `${stats?.ino} ${stats?.size} ${stats?.mtimeMs} ${stats?.ctimeMs}` : "";
  const entries = await readdir(path, { withFileTypes: true }).catch(() => []);
  const inner = entries.filter((entry) => !entry.isFile() || /\.ya?ml$/i.test(entry.name));
  const looks =
    depth < MAX_DEPTH ? inner.map((entry) => stampOf(join(path, entry.name), entry.isFile() ? 0 : depth + 1)) : [];
  const weights = entries.filter((entry) => entry.isFile() && /\.(gguf|safetensors)$/i.test(entry.name));
  return [
    stats.mtimeMs,
    ...(await Promise.all([...looks, ...weights.map(({ name }) => settledStamp(join(path, name)))])),
  ].join();
}

/** A text that stays the same while a file is being copied, and changes once when the copy is over. */
async function settledStamp(path: string): Promise<string> {
  const changedAt = (await stat(path).catch(() => undefined))?.ctimeMs ?? 0;
  return Math.abs(Date.now() - changedAt) < SETTLED_MS ? "" : `${changedAt}`;
}
