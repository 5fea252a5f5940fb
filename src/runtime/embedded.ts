import { existsSync, rmSync } from "node:fs";
import { mkdtemp, readdir } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { ensureFolder } from "../common/support/atomic.ts";
import { isSystemError, messageOf, UserError } from "../common/support/errors.ts";
import { log } from "../common/support/log.ts";
import { cachePath } from "../common/support/paths.ts";
import { COMPILED } from "../common/support/self.ts";
import { type Runtime, readRuntime } from "./manifest.ts";

export const BUILT_IN = "built-in";

/** The build leaves each runtime here as `runtime.NAME.HASH.tar`, and embeds it under that name. */
const ARCHIVES = COMPILED ? import.meta.dir : resolve(import.meta.dir, "../../build");

/** The archive of the bridge's sources. The build leaves it beside the runtimes, and embeds it too. */
export const BRIDGE_SOURCES = "bridge.tar";

export function unpackBridgeSources(folder: string): Promise<void> {
  return untar(join(ARCHIVES, BRIDGE_SOURCES), folder);
}

/** Unpacks a tar file's plain files one by one, since the archive's own `extract` fails under Wine. */
export async function untar(path: string, folder: string): Promise<void> {
  const files = await new Bun.Archive(await Bun.file(path).bytes()).files();
  for (const [name, file] of files) {
    if (name.split(/[/\\]/).includes("..")) throw new UserError(`${path} would write outside its folder, to ${name}`);
    await Bun.write(join(folder, name), file);
  }
}

/** The names of the runtimes inside the executable. */
export async function embeddedRuntimeNames(): Promise<string[]> {
  return (await embeddedArchives()).map(({ name }) => name);
}

/**
 * An embedded runtime, unpacked on first use under its real file names: libraries find each other by name, and
 * drivers key compiled kernels on a library's path.
 */
export async function embeddedRuntime(name = BUILT_IN): Promise<Runtime> {
  const archive = (await embeddedArchives()).find((each) => each.name === name);
  if (!archive) throw new UserError(`this build holds no runtime named ${name}: run npm run build`);
  const unpack = (folder: string) => untar(archive.path, folder);
  try {
    return await readRuntime(await ensureFolder(cachePath("runtimes", archive.hash), unpack));
  } catch (error) {
    if (error instanceof UserError || (isSystemError(error) && error.code === "EMFILE")) throw error;
    return readRuntime(await temporaryCopy(archive.hash, unpack, error));
  }
}

// The folder is private and new, since another user could plant libraries under a name known in advance.
async function temporaryCopy(hash: string, unpack: (folder: string) => Promise<unknown>, cause: unknown) {
  if (!process.env.ENGINE_TEMPORARY_RUNTIMES) {
    log.warn(`the cache folder cannot be written (${messageOf(cause)}): unpacking to a temporary one`);
    const folder = await mkdtemp(join(tmpdir(), "engine-"));
    process.env.ENGINE_TEMPORARY_RUNTIMES = folder;
    process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
  }
  return ensureFolder(join(process.env.ENGINE_TEMPORARY_RUNTIMES, hash), unpack);
}

async function embeddedArchives(): Promise<{ name: string; hash: string; path: string }[]> {
  const built = async () => (existsSync(ARCHIVES) ? readdir(ARCHIVES) : []);
  const files = COMPILED ? Bun.embeddedFiles.map((file) => ("name" in file ? `${file.name}` : "")) : await built();
  return files.flatMap((file) => {
    const [, name, hash] = file.match(/^runtime\.(.+)\.(\w+)\.tar$/) ?? [];
    return name && hash ? [{ name, hash, path: join(ARCHIVES, file) }] : [];
  });
}
