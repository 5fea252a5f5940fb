import { existsSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import type { DeviceProfile } from "../../common/inference/profile.ts";
import type { Target } from "../../common/protocol/load.ts";
import { searchPath } from "../../common/system/libraries.ts";
import { driverCacheEnvironment } from "../../runtime/driver-cache.ts";
import { BUILT_IN } from "../../runtime/embedded.ts";
import type { Runtime } from "../../runtime/manifest.ts";
import { PROFILES } from "./profiles.ts";

/**
 * The environment variables that a worker gets besides this process's. `rotated` says that its model has the Hadamard
 * stamp.
 */
export function environmentOf(profile: DeviceProfile, runtime: Runtime, rotated: boolean): Target["environment"] {
  const folders = (runtime.manifest.libraryPath ?? []).map((path) => resolve(runtime.folder, path));
  // A library that came with the build is preferred to the system's, since the build was tested with it.
  const located = Object.entries(profile.locations ?? {}).map(([name, patterns]) => [
    name,
    folders.map((folder) => join(folder, basename(patterns[0] ?? ""))).find(existsSync) ?? firstMatch(patterns),
  ]);
  const defaults = [...Object.entries(profile.environment), ...located];
  // If the user's shell sets these variables, they would turn a plain Q4_0 model's output into garbage.
  const rotating = PROFILES.flatMap((each) => Object.keys(each.rotated?.environment ?? {}));
  return {
    ...Object.fromEntries(defaults.filter(([name = "", value]) => value && !(name in process.env))),
    ...Object.fromEntries(rotating.filter((name) => name in process.env).map((name) => [name, undefined])),
    ...(rotated && profile.rotated?.environment),
    ...driverCacheEnvironment(profile),
    // An added runtime's libraries may still name the folder that they were built in, so its own folder is searched
    // first.
    ...(runtime.manifest.name !== BUILT_IN && searchPath([runtime.folder, ...folders])),
  };
}

function firstMatch(patterns: string[]): string | undefined {
  for (const pattern of patterns) {
    try {
      const [match] = new Bun.Glob(pattern).scanSync({ followSymlinks: true, onlyFiles: false });
      if (match) return match;
    } catch {
      // The pattern's folder is not there.
    }
  }
  return undefined;
}
