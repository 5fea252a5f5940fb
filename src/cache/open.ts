import { statfsSync } from "node:fs";
import { companionPaths, type ModelSettings } from "../inference/settings.ts";
import type { ModelFacts } from "../models/facts.ts";
import type { Runtime } from "../runtime/manifest.ts";
import { contentKey } from "../support/hash.ts";
import { cachePath } from "../support/paths.ts";
import { GiB, MiB } from "../support/units.ts";
import { DiskTier } from "./disk.ts";
import { promptCachePath } from "./folder.ts";
import { RamTier } from "./ram.ts";
import { PromptStore } from "./store.ts";
import { WeightFile } from "./weight-file.ts";

/** Without `--cache-disk`: this much, or this share of the disk's free space if that is less. */
const DEFAULT_DISK = { most: 16 * GiB, share: 0.25 };

/** A start waits while this much of new weights is hashed. With more, the disk tier opens in the background. */
const QUICKLY_READ = 128 * MiB;

export interface StoreOptions {
  settings: ModelSettings;
  model: ModelFacts;
  weightFiles: WeightFile[];
  target: { runtime: Runtime; profile: { name: string } };
  ram: number;
  snapshots: boolean;
  contextSize: number;
  warn(message: string): void;
}

/** Every file whose numbers go into a prompt's state. Call it before they are loaded. */
export function weightFilesOf({ model, settings }: Pick<StoreOptions, "model" | "settings">): WeightFile[] {
  const others = companionPaths(settings).flatMap((path) => path ?? []);
  return [...model.files, ...others].map((path) => new WeightFile(path, cachePath("digests")));
}

/** The tiers for one model, or nothing if both are turned off. */
export async function openPromptStore(options: StoreOptions): Promise<PromptStore | undefined> {
  const { settings, model, weightFiles, target, ram, snapshots } = options;
  const limit = settings.cacheDisk ?? defaultDiskLimit();
  if (limit <= 0) return ram > 0 ? new PromptStore(snapshots, new RamTier(ram)) : undefined;
  const about = { format: 1, model: model.path, device: target.profile.name };
  const disk = new DiskTier({
    root: promptCachePath(),
    namespace: namespaceOf(options),
    requireCurrent() {
      for (const file of weightFiles) file.requireUnchanged();
    },
    limit,
    about,
    onFailure: options.warn,
  });
  if (weightFiles.reduce((sum, file) => sum + file.unreadBytes, 0) <= QUICKLY_READ) await disk.settled();
  return new PromptStore(snapshots, new RamTier(ram), disk);
}

/** A key of all that decides what state some tokens leave. The state itself has no version. */
async function namespaceOf({ settings, model, weightFiles, target, contextSize }: StoreOptions): Promise<string> {
  const { adapters, draft, rope, cacheTypeK, cacheTypeV, flashAttention } = settings;
  const drafter = draft.kind === "none" || draft.kind === "ngram" ? undefined : draft;
  const digests: string[] = [];
  for (const file of weightFiles) digests.push(await file.digest());
  const longRope = contextSize > (model.longRopeAbove ?? Infinity);
  return contentKey(
    digests.join(),
    target.runtime.manifest.hash,
    target.profile.name,
    JSON.stringify([adapters.map(({ scale }) => scale), drafter?.kind, cacheTypeK, cacheTypeV, flashAttention]),
    JSON.stringify([rope, longRope]),
  );
}

function defaultDiskLimit(): number {
  try {
    const { bavail, bsize } = statfsSync(cachePath());
    return Math.min(DEFAULT_DISK.most, DEFAULT_DISK.share * bavail * bsize);
  } catch {
    return 0;
  }
}
