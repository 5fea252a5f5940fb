import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { contentKey, fileSha256 } from "../support/hash.ts";
import { libraryName } from "../system/libraries.ts";
import { BRIDGE_ABI, type RuntimeManifest } from "./manifest.ts";

/** Writes `runtime.json` for the libraries in `folder`. */
export async function describeRuntime(
  folder: string,
  origin: Pick<RuntimeManifest, "name" | "llamaVersion" | "patches" | "libraryPath">,
): Promise<RuntimeManifest> {
  const names = (await readdir(folder)).filter((name) => libraryName(name)).sort();
  const libraries = await Promise.all(
    names.map(async (name) => ({ name, sha256: await fileSha256(join(folder, name)) })),
  );
  const manifest: RuntimeManifest = {
    format: 1,
    bridgeAbi: BRIDGE_ABI,
    ...origin,
    hash: contentKey(JSON.stringify(libraries)),
    libraries,
    capabilities: names.flatMap(
      (name) =>
        libraryName(name)
          ?.match(/^engine-(\w+)$/)
          ?.slice(1) ?? [],
    ),
  };
  await Bun.write(join(folder, "runtime.json"), `${JSON.stringify(manifest, null, 2)}\n`);
  return manifest;
}
