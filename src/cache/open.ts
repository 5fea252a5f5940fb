import { statfsSync } from "node:fs";
import type { ModelSettings } from "../inference/settings.ts";
import { type ModelFacts, modelContentKey } from "../models/facts.ts";
import type { Runtime } from "../runtime/manifest.ts";
import { contentKey } from "../support/hash.ts";
import { cachePath } from "../support/paths.ts";
import { GiB } from "../support/units.ts";
import { DiskTier } from "./disk.ts";
import { promptCachePath } from "./folder.ts";
import { RamTier } from "./ram.ts";
import { PromptStore } from "./store.ts";

/** Without `--cache-disk`: this much, or this share of the disk's free space if that is less. */
const DEFAULT_DISK = { most: 16 * GiB, share: 0.25 };

export interface StoreOptions {
  settings: ModelSettings;
  model: ModelFacts;
  target: { runtime: Runtime; profile: { name: string } };
  ram: number;
  snapshots: boolean;
  contextSize: number;
  warn(message: string): void;
}

/** The tiers for one model, or nothing if both are turned off. */
export async function openPromptStore(options: StoreOptions): Promise<PromptStore | undefined> {
  const { settings, model, target, ram, snapshots } = options;
  const limit = settings.cacheDisk ?? defaultDiskLimit();
  if (limit <= 0) return ram > 0 ? new PromptStore(snapshots, new RamTier(ram)) : undefined;
  const about = { format: 1, model: model.path, device: target.profile.name };
  const disk = new DiskTier({
    root: promptCachePath(),
    shelf: await shelfOf(options),
    limit,
    about,
    onFailure: options.warn,
  });
  return new PromptStore(snapshots, new RamTier(ram), disk);
}

/** A key of all that decides what state some tokens leave. The state itself has no version. */
async function shelfOf({ settings, model, target, contextSize }: StoreOptions): Promise<string> {
  const { adapters, projector, draft, rope, cacheTypeK, cacheTypeV, flashAttention } = settings;
  const drafter = draft.kind === "none" || draft.kind === "ngram" ? undefined : draft;
  const others = [projector?.path, drafter?.path, ...adapters.map(({ path }) => path)].flatMap((path) => path ?? []);
  const longRope = contextSize > (model.longRopeAbove ?? Infinity);
  return contentKey(
    await modelContentKey({ files: [...model.files, ...others] }),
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
