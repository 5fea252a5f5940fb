import { readdir, rename } from "node:fs/promises";
import { join } from "node:path";
import { BUILT_IN } from "../runtime/embedded.ts";
import { type RuntimeManifest, readRuntime } from "../runtime/manifest.ts";
import { contentKey } from "../support/hash.ts";
import { cachePath } from "../support/paths.ts";
import { promptCachePath } from "./folder.ts";
import type { StoreOptions } from "./open.ts";

/**
 * The built-in runtimes of earlier releases whose state this one continues from, each as a key of its patches.
 * Empty the list when a patch changes what a cell holds.
 */
const COMPATIBLE_RELEASES = ["9e4430af998d73d70986be6de73455e0"];

/** The name of a model's folder in the disk cache. It takes over the one that the release before left. */
export async function openNamespace(options: StoreOptions): Promise<string> {
  const { manifest } = options.target.runtime;
  const [prompts, runtimes] = [promptCachePath(), cachePath("runtimes")];
  const digests: string[] = [];
  for (const file of options.weightFiles) digests.push(await file.digest());
  const namespace = namespaceOf(options, digests, manifest.hash);
  for (const { hash } of await predecessorsOf(manifest, runtimes)) {
    // It fails where there is no such folder, or this runtime has one already.
    await rename(join(prompts, namespaceOf(options, digests, hash)), join(prompts, namespace)).catch(() => {});
  }
  return namespace;
}

/** Where an erasure is noted while the namespace is unknown. The weights' paths stand in for their digests. */
export function erasureMarkOf(options: StoreOptions): string {
  const paths = options.weightFiles.map(({ path }) => path);
  return promptCachePath(`${namespaceOf(options, paths, options.target.runtime.manifest.hash)}.erase`);
}

/** A key of all that decides what state some tokens leave. The state itself has no version. */
function namespaceOf({ settings, model, target, contextSize }: StoreOptions, digests: string[], runtime: string) {
  const { adapters, draft, rope, cacheTypeK, cacheTypeV, flashAttention, prefill } = settings;
  const drafter = draft.kind === "none" || draft.kind === "ngram" ? undefined : draft;
  const longRope = contextSize > (model.longRopeAbove ?? Infinity);
  return contentKey(
    digests.join(),
    runtime,
    target.profile.name,
    JSON.stringify([adapters.map(({ scale }) => scale), drafter?.kind, cacheTypeK, cacheTypeV, flashAttention]),
    JSON.stringify([rope, longRope]),
    ...(settings.metadataOverrides ? [JSON.stringify(settings.metadataOverrides)] : []),
    // On the split route another device and runtime compute part of the state, and all after it depends on that.
    ...(prefill ? [prefill.device, prefill.runtimes ?? ""] : []),
  );
}

/** A runtime's hash differs from one build to the next, so earlier ones are found by what they unpacked. */
async function predecessorsOf(current: RuntimeManifest, runtimes: string): Promise<RuntimeManifest[]> {
  const folders = current.name === BUILT_IN ? await readdir(runtimes).catch(() => []) : [];
  const found = await Promise.all(folders.map((folder) => readRuntime(join(runtimes, folder)).catch(() => undefined)));
  return found
    .flatMap((runtime) => runtime?.manifest ?? [])
    .filter(
      ({ name, hash, llamaVersion }) =>
        name === BUILT_IN && hash !== current.hash && llamaVersion === current.llamaVersion,
    )
    .filter(({ patches }) => COMPATIBLE_RELEASES.includes(contentKey(...patches.map(({ sha256 }) => sha256))));
}
