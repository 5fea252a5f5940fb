import { UserError } from "../../support/errors.ts";
import { cachedSnapshots } from "./cache.ts";
import type { Vet } from "./pull.ts";
import { formatReference, type Reference } from "./reference.ts";
import { type Selection, selectFiles } from "./select.ts";
import type { Hub } from "./settings.ts";

/** A model in the cache. The selection's paths are relative to `folder`. */
export interface Downloaded {
  folder: string;
  selection: Selection;
}

/** Finds a model in the cache without touching the network, or else downloads it. `refresh` asks the hub first. */
export async function findModel(
  hub: Hub,
  reference: Reference,
  { refresh = false, vet }: { refresh?: boolean; vet?: Vet } = {},
): Promise<Downloaded> {
  const snapshots = refresh && !hub.offline ? [] : cachedSnapshots(hub, reference.repository);
  for (const { folder, paths } of snapshots) {
    const selection = selectFiles(paths, reference.quantization);
    if (selection) return { folder, selection };
  }
  if (hub.offline) throw new UserError(`${formatReference(reference)} is not downloaded yet: unset HF_HUB_OFFLINE`);
  const { pullModel } = await import("./pull.ts");
  return pullModel(hub, reference, vet);
}
