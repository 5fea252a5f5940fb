import { readdir } from "node:fs/promises";
import { isAbsolute, join } from "node:path";
import { contentKey, fileSha256 } from "../common/support/hash.ts";
import { libraryName } from "../common/system/libraries.ts";
import { BRIDGE_ABI, type RuntimeManifest } from "./manifest.ts";

export type Origin = Pick<RuntimeManifest, "llamaVersion" | "patches" | "libraryPath" | "adaptation">;

/** Writes `runtime.json` for the libraries in `folder`. */
export async function describeRuntime(folder: string, origin: Origin & { name: string }): Promise<RuntimeManifest> {
  const names = (await readdir(folder)).filter((name) => libraryName(name)).sort();
  const libraries = await Promise.all(
    names.map(async (name) => ({ name, sha256: await fileSha256(join(folder, name)) })),
  );
  const manifest: RuntimeManifest = {
    format: origin.adaptation || origin.libraryPath?.some((path) => !isAbsolute(path)) ? 2 : 1,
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
