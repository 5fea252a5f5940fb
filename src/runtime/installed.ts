import { readdir } from "node:fs/promises";
import { messageOf } from "../common/support/errors.ts";
import { log } from "../common/support/log.ts";
import { dataPath } from "../common/support/paths.ts";
import { BUILT_IN, embeddedRuntime, embeddedRuntimeNames } from "./embedded.ts";
import { type Runtime, readRuntime } from "./manifest.ts";

/** A runtime's name is its folder's, and part of its archive's. It has no dot, which a half-written folder has. */
export const RUNTIME_NAME = /^[a-z0-9][\w-]{0,63}$/i;

export function installedPath(...parts: string[]): string {
  return dataPath("runtimes", ...parts);
}

/** The names of the runtimes that the user has added. */
export async function installedNames(): Promise<string[]> {
  const entries = await readdir(installedPath()).catch((error) =>
    error.code === "EMFILE" ? Promise.reject(error) : [],
  );
  return entries.filter((name) => RUNTIME_NAME.test(name) && name !== BUILT_IN).sort();
}

/** Every runtime, the built-in one first. An added one hides an embedded one of its name. */
export async function allRuntimes(): Promise<Runtime[]> {
  const [added, embedded] = await Promise.all([installedNames(), embeddedRuntimeNames()]);
  const further = embedded.filter((name) => name !== BUILT_IN && !added.includes(name));
  const runtimes = await Promise.all([embeddedRuntime(), ...added.map(readAdded), ...further.map(embeddedRuntime)]);
  return runtimes.flat();
}

// One damaged runtime must not keep the others from serving.
async function readAdded(name: string): Promise<Runtime[]> {
  try {
    const runtime = await readRuntime(installedPath(name));
    return [{ ...runtime, manifest: { ...runtime.manifest, name } }];
  } catch (error) {
    log.warn(`the runtime ${name} is left out: ${messageOf(error)}`);
    return [];
  }
}
