import type { ModelSettings } from "../../common/inference/settings.ts";
import { contentKey } from "../../common/support/hash.ts";
import type { ModelFacts } from "../../models/facts.ts";
import type { Runtime } from "../../runtime/manifest.ts";
import { promptCachePath } from "./folder.ts";
import type { WeightFile } from "./weight-file.ts";

/** Everything apart from a prompt's tokens that affects the state computed for it. */
export interface StateOrigin {
  settings: ModelSettings;
  model: ModelFacts;
  weightFiles: WeightFile[];
  target: { runtime: Runtime; profile: { name: string } };
  contextSize: number;
}

/** The name of a model's folder in the disk cache. */
export async function openNamespace(origin: StateOrigin): Promise<string> {
  const digests: string[] = [];
  for (const file of origin.weightFiles) digests.push(await file.digest());
  return namespaceOf(origin, digests);
}

/** Where an erasure is noted while the namespace is unknown. The weights' paths stand in for their digests. */
export function erasureMarkOf(origin: StateOrigin): string {
  const paths = origin.weightFiles.map(({ path }) => path);
  return promptCachePath(`${namespaceOf(origin, paths)}.erase`);
}

/** Saved state does not say what computed it, so the namespace is a key of everything that affects the state. */
function namespaceOf({ settings, model, target, contextSize }: StateOrigin, digests: string[]) {
  const { adapters, draft, rope, cacheTypeK, cacheTypeV, flashAttention, prefill } = settings;
  const drafter = draft.kind === "none" || draft.kind === "ngram" ? undefined : draft;
  const longRope = contextSize > (model.longRopeAbove ?? Infinity);
  return contentKey(
    digests.join(),
    target.runtime.manifest.hash,
    target.runtime.manifest.bridge,
    target.profile.name,
    JSON.stringify([adapters.map(({ scale }) => scale), drafter?.kind, cacheTypeK, cacheTypeV, flashAttention]),
    JSON.stringify([rope, longRope]),
    ...(settings.metadataOverrides ? [JSON.stringify(settings.metadataOverrides)] : []),
    // On the split route another device and runtime compute part of the state, and all after it depends on that.
    ...(prefill ? [prefill.device, prefill.runtimes ?? ""] : []),
  );
}
