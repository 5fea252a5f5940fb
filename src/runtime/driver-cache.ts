import { mkdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { DeviceProfile } from "../common/inference/profile.ts";
import { folderBytes } from "../common/support/folder-bytes.ts";
import { cachePath } from "../common/support/paths.ts";
import { loadedLibraries } from "../common/system/libraries.ts";

/** A file with a random id in each of our driver caches. A new id shows that the folder was emptied in between. */
const MARKER = "engine-marker";

/** Points each of a profile's drivers at a folder in our cache, unless the user has chosen one. */
export function driverCacheEnvironment({ shapes }: DeviceProfile): Record<string, string> {
  const unset = Object.entries(shapes?.caches ?? {}).filter(([variable]) => !process.env[variable]);
  return Object.fromEntries(unset.map(([variable, name]) => [variable, cachePath("kernels", name)]));
}

/** The folders in which this process's drivers keep compiled kernels. */
export class DriverCaches {
  /** Changes when one of our folders is emptied. */
  readonly generation: string;
  private readonly folders: string[];

  /** Creates any missing folders, because some drivers do not. Call it before loading the backend. */
  constructor({ shapes }: DeviceProfile) {
    this.folders = Object.keys(shapes?.caches ?? {}).flatMap((variable) => process.env[variable] || []);
    this.generation = this.folders
      .filter((folder) => folder.startsWith(cachePath("kernels")))
      .map(marker)
      .join();
  }

  bytes(): number {
    return this.folders.reduce((sum, folder) => sum + folderBytes(folder, MARKER), 0);
  }
}

/**
 * Identifies the drivers by the system libraries that this process has mapped, since ggml reports no version. Call it
 * just after loading the backend.
 */
export function driverFingerprint(runtimeFolder: string): string {
  const drivers = loadedLibraries()
    .filter((path) => !path.startsWith(runtimeFolder))
    .sort();
  // File times are left out, so that what was stored while an image was built still holds in its containers.
  return drivers.map((path) => `${path} ${statSync(path, { throwIfNoEntry: false })?.size}`).join("\n");
}

/** The variables that can change which kernels a backend or its driver uses. */
export function driverSwitches(): [string, string | undefined][] {
  return Object.entries(process.env)
    .filter(([name]) => /^(GGML_|RADV_|AMD_|LLAMA_KV_|ENGINE_KERNEL_)/.test(name))
    .sort();
}

function marker(folder: string): string {
  const path = join(folder, MARKER);
  try {
    mkdirSync(folder, { recursive: true });
    writeFileSync(path, crypto.randomUUID(), { flag: "wx" });
  } catch {
    // It is there already, or the cache is read-only.
  }
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}
