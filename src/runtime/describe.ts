import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { contentKey, fileSha256 } from "../common/support/hash.ts";
import { libraryName } from "../common/system/libraries.ts";
import { findTraits } from "./add/find-traits.ts";
import { embeddedRuntime } from "./embedded.ts";
import { BRIDGE_ABI, MANIFEST_FILE, partOf, type RuntimeManifest } from "./manifest.ts";

/** What a runtime's files do not say. By default its hash is that of its libraries, and its bridge is today's. */
export type Origin = Pick<RuntimeManifest, "llamaVersion" | "patches" | "libraryPath" | "adaptation"> &
  Partial<Pick<RuntimeManifest, "hash" | "bridge">>;

/** Writes `runtime.json` for the libraries in `folder`. */
export async function describeRuntime(folder: string, origin: Origin & { name: string }): Promise<void> {
  const names = (await readdir(folder)).filter((name) => libraryName(name)).sort();
  const libraries = await Promise.all(
    names.map(async (name) => ({ name, sha256: await fileSha256(join(folder, name)) })),
  );
  const manifest: RuntimeManifest = {
    format: 3,
    bridgeAbi: BRIDGE_ABI,
    ...origin,
    bridge: origin.bridge ?? (await embeddedRuntime()).manifest.bridge,
    hash: origin.hash ?? contentKey(JSON.stringify(libraries)),
    libraries,
    capabilities: names.flatMap((name) => partOf(name) ?? []),
    traits: await findTraits(folder, origin),
  };
  await Bun.write(join(folder, MANIFEST_FILE), `${JSON.stringify(manifest, null, 2)}\n`);
}
