import { existsSync } from "node:fs";
import { join } from "node:path";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { cachedSnapshots, skippedProjectorMark } from "./cache.ts";
import type { Downloaded, PullOptions } from "./pull.ts";
import { formatReference, type Reference } from "./reference.ts";
import { selectFiles } from "./select.ts";
import { eachCache, type Hub } from "./settings.ts";
import { indexedShards, SHARD_INDEX } from "./shard-index.ts";

export interface FindOptions extends PullOptions {
  /** Asks the hub first, for a newer revision. */
  refresh?: boolean;
}

/** Finds a model in the cache without touching the network, or else downloads it. */
export async function findModel(hub: Hub, reference: Reference, options: FindOptions = {}): Promise<Downloaded> {
  const pull = async (into: Hub) => (await import("./pull.ts")).pullModel(into, reference, options);
  const cached = eachCache(hub).flatMap((home) =>
    cachedSnapshots(home, reference.repository).flatMap(({ folder, paths }) => {
      const selection = selectFiles(paths, reference.quantization, indexedShards(join(folder, SHARD_INDEX)));
      return selection ? [{ home, found: { folder, selection } }] : [];
    }),
  );
  const { home = hub, found } = cached[0] ?? {};
  if (!found && hub.offline) {
    throw new UserError(`${formatReference(reference)} is not downloaded yet: unset HF_HUB_OFFLINE`);
  }
  if (!found || (options.refresh && !hub.offline)) return pull(home);

  const hasProjector = found.selection.format !== "gguf" || found.selection.projector;
  if (hasProjector || options.projector === false || !existsSync(skippedProjectorMark(home, reference.repository))) {
    return found;
  }
  try {
    if (hub.offline) throw new Error("downloads are turned off");
    return await pull(home);
  } catch (error) {
    log.warn(`${reference.repository} sees no images, since its projector is not downloaded: ${messageOf(error)}`);
    return found;
  }
}
