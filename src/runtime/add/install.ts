import { existsSync } from "node:fs";
import { copyFile, mkdir, mkdtemp, readdir, rename, rm, stat } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { fileSha256 } from "../../common/support/hash.ts";
import { log } from "../../common/support/log.ts";
import { userPath } from "../../common/support/paths.ts";
import { describeRuntime, type Origin } from "../describe.ts";
import { BUILT_IN, embeddedRuntimeNames } from "../embedded.ts";
import { installedNames, installedPath, RUNTIME_NAME } from "../installed.ts";
import { BRIDGE_ABI, type Runtime, readRuntime } from "../manifest.ts";
import { unpack } from "./archive.ts";
import { download, isUrl } from "./download.ts";
import { fillFromBuild } from "./from-build.ts";
import { lemonadeBuild } from "./lemonade.ts";

export interface Addition {
  name: string;
  /** A llama.cpp build or install, or a runtime: as a folder, an archive or its URL. Without one, Lemonade's. */
  source?: string;
  sha256?: string;
  headers?: string;
}

/** Adds a runtime. It replaces one of that name, but only once `probe` has passed. */
export async function addRuntime<T>(addition: Addition, probe: (runtime: Runtime) => Promise<T>): Promise<T> {
  const { name } = addition;
  if (!RUNTIME_NAME.test(name) || name === BUILT_IN) {
    throw new UserError(`a runtime cannot be named "${name}": use letters, digits, - and _, as in hrx`, 2);
  }
  await mkdir(installedPath(), { recursive: true });
  // An add that was interrupted has left its folder.
  for (const left of await readdir(installedPath())) {
    if (left.startsWith(`${name}.partial-`)) await rm(installedPath(left), { recursive: true, force: true });
  }
  const work = await mkdtemp(installedPath(`${name}.partial-`));
  const folder = join(work, "new");
  try {
    await mkdir(folder);
    const origin = await fill(folder, addition, work);
    await describeRuntime(folder, { ...origin, name });
    const result = await probe(await readRuntime(folder));
    if (existsSync(installedPath(name))) await rename(installedPath(name), join(work, "old"));
    await rename(folder, installedPath(name));
    return result;
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}

export async function removeRuntime(name: string): Promise<void> {
  const names = await installedNames();
  if (names.includes(name)) return rm(installedPath(name), { recursive: true });
  if ((await embeddedRuntimeNames()).includes(name))
    throw new UserError(`${name} is part of this executable, and stays`);
  throw new UserError(`no runtime named ${name} has been added${names.length > 0 ? `, only ${names.join(", ")}` : ""}`);
}

async function fill(folder: string, { name, source, sha256, ...given }: Addition, work: string): Promise<Origin> {
  const headers = given.headers && userPath(given.headers);
  if (source === undefined) {
    if (sha256) throw new UserError("--sha256 is for an archive: give its file or URL", 2);
    const build = lemonadeBuild(name);
    log.info(`adding Lemonade's ${build.folder}`);
    return fillFromBuild(folder, { ...build, headers });
  }
  if (isUrl(source) && !sha256) {
    throw new UserError(
      "a download is code that will run here: give its checksum from the release page with --sha256",
      2,
    );
  }
  let path = isUrl(source) ? await download(source, work) : userPath(source);
  if (!existsSync(path)) throw new UserError(`${path} does not exist`);
  if ((await stat(path)).isFile()) {
    const found = sha256 && (await fileSha256(path));
    if (found !== sha256) throw new UserError(`${source} has the SHA-256 ${found}, not ${sha256}: download it again`);
    await unpack(path, join(folder, "archive"));
    path = join(folder, "archive");
  } else if (sha256) throw new UserError(`--sha256 is for an archive, and ${path} is a folder`, 2);

  if (!existsSync(join(path, "runtime.json"))) {
    return fillFromBuild(folder, { folder: path, headers }).catch((error) => {
      throw error instanceof UserError ? new UserError(error.message.replaceAll(path, source)) : error;
    });
  }
  const origin = await copyRuntime(folder, path, source);
  await rm(join(folder, "archive"), { recursive: true, force: true });
  return origin;
}

async function copyRuntime(folder: string, from: string, source: string): Promise<Origin> {
  const { manifest } = await readRuntime(from).catch(() => {
    throw new UserError(`${source} holds no runtime: make the archive with engine runtime pack`);
  });
  if (manifest.bridgeAbi !== BRIDGE_ABI)
    throw new UserError(`${source} is for another version of engine: pack it again with this one`);
  for (const { name, sha256 } of manifest.libraries) {
    const path = join(from, basename(name));
    if ((await fileSha256(path).catch(messageOf)) !== sha256)
      throw new UserError(`${source} is damaged at ${name}: copy it again`);
    await copyFile(path, join(folder, basename(name)));
  }
  const { llamaVersion, patches, adaptation } = manifest;
  const libraryPath = manifest.libraryPath?.map((path) => resolve(from, path));
  return { llamaVersion, patches, libraryPath, adaptation };
}
