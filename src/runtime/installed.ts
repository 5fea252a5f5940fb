import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, UserError } from "../common/support/errors.ts";
import { contentKey } from "../common/support/hash.ts";
import { log } from "../common/support/log.ts";
import { dataPath } from "../common/support/paths.ts";
import { BUILT_IN, embeddedRuntime, embeddedRuntimeNames } from "./embedded.ts";
import { MIGRATED, type Runtime, readRuntime, readStoredRuntime, sharesBridge } from "./manifest.ts";

/** A runtime's name is also its folder's name. It has no dot, so a half-written `NAME.partial-` folder is no runtime. */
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
  const [builtIn, added, embedded] = await Promise.all([embeddedRuntime(), installedNames(), embeddedRuntimeNames()]);
  const further = embedded.filter((name) => name !== BUILT_IN && !added.includes(name));
  const runtimes = await Promise.all([
    ...added.map((name) => readAdded(name, builtIn)),
    ...further.map(embeddedRuntime),
  ]);
  return [builtIn, ...runtimes.flat()];
}

/** The runtime in `folder` with today's bridge. One that another release made is migrated, the first time. */
export async function openRuntime(folder: string, builtIn: Runtime): Promise<Runtime> {
  const stored = await readStoredRuntime(folder);
  if (sharesBridge(stored, builtIn)) return readRuntime(folder);
  const name = MIGRATED + contentKey(builtIn.manifest.bridge, JSON.stringify(stored.manifest));
  if (existsSync(join(folder, name))) return readRuntime(join(folder, name));
  const { migrate } = await import("./add/migrate.ts");
  const migrated = await migrate(stored, name).catch((error) => {
    const way = `it is unchanged, and engine runtime add NAME ${folder} tries again`;
    throw new UserError(`it cannot be given the bridge of this release (${messageOf(error)}): ${way}`);
  });
  return readRuntime(migrated);
}

// One damaged runtime must not keep the others from serving.
async function readAdded(name: string, builtIn: Runtime): Promise<Runtime[]> {
  try {
    const runtime = await openRuntime(installedPath(name), builtIn);
    return [{ ...runtime, manifest: { ...runtime.manifest, name } }];
  } catch (error) {
    log.warn(`the runtime ${name} is left out: ${messageOf(error)}`);
    return [];
  }
}
