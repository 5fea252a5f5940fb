import { existsSync } from "node:fs";
import { copyFile, mkdir, mkdtemp, readdir, realpath, rename, rm, stat } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { messageOf, UserError } from "../../support/errors.ts";
import { fileSha256 } from "../../support/hash.ts";
import { describeRuntime } from "../describe.ts";
import { BUILT_IN, embeddedRuntimeNames } from "../embedded.ts";
import { installedNames, installedPath, RUNTIME_NAME } from "../installed.ts";
import { BRIDGE_ABI, type Runtime, readRuntime } from "../manifest.ts";
import { unpackRuntime, unzip } from "./archive.ts";
import { compileBridge } from "./compile.ts";
import { surveyBuild } from "./survey.ts";
import { fillFromWindowsBuild, windowsBuildIn } from "./windows-build.ts";

/** The loader looks in these by itself. */
const SYSTEM_FOLDER = /^(\/usr)?\/lib(64|\/[\w-]+-linux-gnu)?$/;

/**
 * Makes a runtime of `source`: a llama.cpp build or install, a packed runtime, or another runtime's folder. It replaces
 * one of that name, but only once `probe` has passed.
 */
export async function addRuntime<T>(name: string, source: string, probe: (runtime: Runtime) => Promise<T>): Promise<T> {
  if (!RUNTIME_NAME.test(name) || name === BUILT_IN) {
    throw new UserError(`a runtime cannot be named "${name}": use letters, digits, - and _, as in hrx`, 2);
  }
  if (!existsSync(source)) throw new UserError(`${source} does not exist`);
  await mkdir(installedPath(), { recursive: true });
  // An add that was interrupted has left its folder.
  for (const left of await readdir(installedPath())) {
    if (left.startsWith(`${name}.partial-`)) await rm(installedPath(left), { recursive: true, force: true });
  }
  const work = await mkdtemp(installedPath(`${name}.partial-`));
  const folder = join(work, "new");
  try {
    await mkdir(folder);
    const isZip = /\.zip$/i.test(source);
    if (isZip) await unzip(source, join(work, "unzipped"));
    const origin = await fill(folder, isZip ? join(work, "unzipped") : source);
    const result = await probe({ folder, manifest: await describeRuntime(folder, { ...origin, name }) });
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

async function fill(folder: string, source: string) {
  if ((await stat(source)).isFile()) await unpackRuntime(source, folder);
  else if (existsSync(join(source, "runtime.json"))) {
    const { libraries } = (await readRuntime(source)).manifest;
    for (const { name } of [...libraries, { name: "runtime.json" }])
      await copyFile(join(source, basename(name)), join(folder, basename(name)));
  } else return fillFromBuild(folder, source);

  const { manifest } = await readRuntime(folder).catch(() => {
    throw new UserError(`${source} holds no runtime: make the archive with engine runtime pack`);
  });
  if (manifest.bridgeAbi !== BRIDGE_ABI)
    throw new UserError(`${source} is for another version of engine: pack it again with this one`);
  for (const { name, sha256 } of manifest.libraries) {
    if ((await fileSha256(join(folder, name)).catch(messageOf)) !== sha256)
      throw new UserError(`${source} is damaged at ${name}: copy it again`);
  }
  const { llamaVersion, patches, libraryPath } = manifest;
  return { llamaVersion, patches, libraryPath };
}

async function fillFromBuild(folder: string, source: string) {
  const forWindows = await windowsBuildIn(source);
  if (forWindows) return fillFromWindowsBuild(folder, forWindows);
  const build = surveyBuild(source);
  const needed = await dependenciesOf([...build.libraries.values()]);
  // HRX's own libraries are built in folders of their own.
  for (const path of needed) if (/^lib(hrx|loomc)\.so/.test(basename(path))) build.libraries.set(basename(path), path);
  for (const [name, path] of build.libraries) await copyFile(await realpath(path), join(folder, name));
  await compileBridge(build, folder);

  // Other makers' libraries stay where they are, since they load further files from beside themselves.
  const folders = needed.filter((path) => !build.libraries.has(basename(path))).map((path) => dirname(path));
  const libraryPath = [...new Set(folders)].filter((each) => !SYSTEM_FOLDER.test(each));
  return { llamaVersion: build.version, patches: [], libraryPath };
}

async function dependenciesOf(libraries: string[]): Promise<string[]> {
  if (!Bun.which("ldd")) {
    throw new UserError("there is no ldd to list what the libraries need: install libc-bin or glibc-common");
  }
  const listing = await Bun.spawn(["ldd", ...libraries], { stderr: "ignore" }).stdout.text();
  return [...new Set([...listing.matchAll(/ => (\/.*) \(0x/g)].flatMap((match) => match.slice(1)))];
}
