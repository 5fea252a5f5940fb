import { existsSync } from "node:fs";
import { copyFile, mkdir, mkdtemp, readdir, rename, rm, stat } from "node:fs/promises";
import { basename, isAbsolute, join } from "node:path";
import { messageOf, UsageError, UserError } from "../../common/support/errors.ts";
import { fileSha256 } from "../../common/support/hash.ts";
import { log } from "../../common/support/log.ts";
import { userPath } from "../../common/support/paths.ts";
import { describeRuntime, type Origin } from "../describe.ts";
import { BUILT_IN, embeddedRuntime, embeddedRuntimeNames } from "../embedded.ts";
import { installedNames, installedPath, RUNTIME_NAME } from "../installed.ts";
import { MANIFEST_FILE, partOf, type Runtime, readRuntime, readStoredRuntime, sharesBridge } from "../manifest.ts";
import { unpack } from "./archive.ts";
import { download, isUrl } from "./download.ts";
import { fillFromBuild } from "./from-build.ts";
import { HEADERS_FILE, keepHeaders } from "./headers.ts";
import { lemonadeBuild } from "./lemonade.ts";
import { linkFiles, replaceBridge } from "./migrate.ts";
import { surveyBuild } from "./survey.ts";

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
    throw new UsageError(`a runtime cannot be named "${name}": use letters, digits, - and _, as in hrx`);
  }
  await mkdir(installedPath(), { recursive: true });
  // An earlier add that was interrupted may have left its working folder behind.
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
    if (sha256) throw new UsageError("--sha256 is for an archive: give its file or URL");
    const build = lemonadeBuild(name);
    log.info(`adding Lemonade's ${build.folder}`);
    return fillFromBuild(folder, { ...build, headers });
  }
  if (isUrl(source) && !sha256) {
    throw new UsageError(
      "a download is code that will run here: give its checksum from the release page with --sha256",
    );
  }
  let path = isUrl(source) ? await download(source, work) : userPath(source);
  if (!existsSync(path)) throw new UserError(`${path} does not exist`);
  if ((await stat(path)).isFile()) {
    const found = sha256 && (await fileSha256(path));
    if (found !== sha256) throw new UserError(`${source} has the SHA-256 ${found}, not ${sha256}: download it again`);
    await unpack(path, join(folder, "archive"));
    path = join(folder, "archive");
  } else if (sha256) throw new UsageError(`--sha256 is for an archive, and ${path} is a folder`);

  if (!existsSync(join(path, MANIFEST_FILE))) {
    return fillFromBuild(folder, { folder: path, headers }).catch((error) => {
      throw error instanceof UserError ? new UserError(error.message.replaceAll(path, source)) : error;
    });
  }
  if (path !== join(folder, "archive")) return fillFromRuntime(folder, path, source, headers);
  await rename(path, join(work, "packed"));
  return fillFromRuntime(folder, join(work, "packed"), source, headers);
}

/** Copies the runtime in `from`, and gives it today's bridge unless it has that already. */
async function fillFromRuntime(folder: string, from: string, source: string, headers?: string): Promise<Origin> {
  const stored = await readStoredRuntime(from).catch(() => {
    throw new UserError(`${source} holds no runtime: make the archive with engine runtime pack`);
  });
  const keepsBridge = !headers && sharesBridge(stored, await embeddedRuntime());
  for (const { name, sha256 } of stored.manifest.libraries) {
    const path = join(from, basename(name));
    if ((await fileSha256(path).catch(messageOf)) !== sha256)
      throw new UserError(`${source} is damaged at ${name}: copy it again`);
    if (keepsBridge || !partOf(basename(name))) await copyFile(path, join(folder, basename(name)));
  }
  if (headers) await keepHeaders(surveyBuild(from, headers).headers, folder);
  else if (existsSync(join(from, HEADERS_FILE))) await copyFile(join(from, HEADERS_FILE), join(folder, HEADERS_FILE));

  const { llamaVersion, hash, patches, adaptation, libraryPath = [] } = stored.manifest;
  // Third-party libraries inside the other runtime come along, since adding it under its own name deletes it.
  const holdsLibraries = libraryPath.some((path) => !isAbsolute(path)) && existsSync(join(from, "archive"));
  if (holdsLibraries) await linkFiles(join(from, "archive"), join(folder, "archive"));
  return keepsBridge ? { llamaVersion, hash, patches, libraryPath, adaptation } : replaceBridge(folder, stored);
}
