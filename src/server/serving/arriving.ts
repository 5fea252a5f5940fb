import { statSync } from "node:fs";
import { join } from "node:path";
import { Incomplete } from "../../models/gguf/identify.ts";
import { readGguf } from "../../models/gguf/read.ts";
import { shardPaths } from "../../models/gguf/shards.ts";
import { namesIn } from "../../models/hub/cache.ts";

/** A file that has not changed for this long is no longer being written. */
export const SETTLED_MS = 1500;

/** A copy may pause for this long. A file that is still incomplete after that is offered, so that a request names its fault. */
const STALLED_MS = 600_000;

/** How long a fresh file is watched to see whether it changes. */
const WATCH_MS = 150;

/** Why a model's file or folder seems to be still on its way, if it does. */
export async function stillArriving(path: string): Promise<string | undefined> {
  const isFolder = statSync(path, { throwIfNoEntry: false })?.isDirectory();
  const lastChange = () => {
    const files = isFolder ? namesIn(path).map((name) => join(path, name)) : shardPaths(path);
    return Math.max(0, ...files.map((file) => statSync(file, { throwIfNoEntry: false })?.ctimeMs ?? 0));
  };
  const changedAt = lastChange();
  if (Date.now() - changedAt > STALLED_MS) return undefined;
  // Some programs set a file's length first, so its header cannot show that the data is missing.
  if (Date.now() - changedAt < SETTLED_MS) {
    await Bun.sleep(WATCH_MS);
    if (lastChange() !== changedAt) return "it is still being written";
  }
  const header = isFolder || (await readGguf(path, { vocabulary: false }).catch((error: unknown) => error));
  return header instanceof Incomplete ? header.message : undefined;
}
