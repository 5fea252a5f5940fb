import { statfsSync } from "node:fs";
import { companionPaths } from "../../common/inference/settings.ts";
import { attempt } from "../../common/support/attempt.ts";
import { cachePath } from "../../common/support/paths.ts";
import { GiB, MiB } from "../../common/support/units.ts";
import { DiskTier } from "./disk.ts";
import { promptCachePath } from "./folder.ts";
import { erasureMarkOf, openNamespace, type StateOrigin } from "./namespace.ts";
import { RamTier } from "./ram.ts";
import { PromptStore } from "./store.ts";
import { WeightFile } from "./weight-file.ts";

/** The default of `--cache-disk` is `most`, or this fraction of the disk's free space if that is less. */
const DEFAULT_DISK = { most: 16 * GiB, fraction: 0.25 };

/** A start waits while this much of new weights is hashed. With more, the disk tier opens in the background. */
const QUICKLY_READ = 128 * MiB;

export interface StoreOptions extends StateOrigin {
  ram: number;
  checkpointed: boolean;
  warn(message: string): void;
}

/** Every file whose numbers go into a prompt's state. Call it before they are loaded. */
export function weightFilesOf({ model, settings }: Pick<StoreOptions, "model" | "settings">): WeightFile[] {
  const others = companionPaths(settings).flatMap((path) => path ?? []);
  return [...model.files, ...others].map((path) => new WeightFile(path, cachePath("digests")));
}

/** The tiers for one model, or nothing if both are turned off. */
export async function openPromptStore(options: StoreOptions): Promise<PromptStore | undefined> {
  const { settings, model, weightFiles, target, ram, checkpointed } = options;
  const limit = settings.cacheDisk ?? defaultDiskLimit();
  if (limit <= 0) return ram > 0 ? new PromptStore(checkpointed, new RamTier(ram)) : undefined;
  const about = { format: 1, model: model.path, device: target.profile.name };
  const disk = new DiskTier({
    root: promptCachePath(),
    namespace: openNamespace(options),
    erasureMark: erasureMarkOf(options),
    requireCurrent() {
      for (const file of weightFiles) file.requireUnchanged();
    },
    limit,
    about,
    onFailure: options.warn,
  });
  if (weightFiles.reduce((sum, file) => sum + file.unreadBytes, 0) <= QUICKLY_READ) await disk.settled();
  return new PromptStore(checkpointed, new RamTier(ram), disk);
}

function defaultDiskLimit(): number {
  const disk = attempt(() => statfsSync(cachePath()));
  return disk ? Math.min(DEFAULT_DISK.most, DEFAULT_DISK.fraction * disk.bavail * disk.bsize) : 0;
}
