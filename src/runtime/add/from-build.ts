import { copyFile, cp, readdir, realpath, rm } from "node:fs/promises";
import { basename, dirname, join, relative, sep } from "node:path";
import { UserError } from "../../common/support/errors.ts";
import { fileOf, searchPath } from "../../common/system/libraries.ts";
import type { Origin } from "../describe.ts";
import { addBridge } from "./bridge.ts";
import { type ForeignBuild, surveyBuild } from "./survey.ts";

/** The loader looks in these by itself. */
const SYSTEM_FOLDER = /^(\/usr)?\/lib(64|\/[\w-]+-linux-gnu)?$/;

export interface BuildSource {
  folder: string;
  /** A source tree or install of the same version, for a build that has no headers. */
  headers?: string;
  /** More places for the libraries that it needs. */
  libraryPath?: string[];
}

/** Makes a runtime in `folder` of a llama.cpp build or install, which may be an archive unpacked inside `folder`. */
export async function fillFromBuild(folder: string, source: BuildSource): Promise<Origin> {
  const build = surveyBuild(source.folder, source.headers);
  if (build.forWindows !== fileOf("libllama.so").endsWith(".dll")) {
    throw new UserError(
      `${source.folder} is a build for ${build.forWindows ? "Windows" : "Linux"}: give one for this system`,
    );
  }
  const libraryPath = build.forWindows
    ? await copyWhole(build, folder)
    : await copyOwn(build, folder, source.libraryPath);
  const adaptation = await addBridge(build, folder, libraryPath);

  const inside = (path: string) => path.startsWith(folder + sep);
  // Of an archive, only other makers' libraries are still needed.
  if (inside(build.home) && build.forWindows) await rm(source.folder, { recursive: true });
  else for (const path of build.libraries.values()) if (inside(path)) await rm(await realpath(path));
  return {
    llamaVersion: build.version,
    patches: [],
    libraryPath: libraryPath.map((path) => (inside(path) ? relative(folder, path) : path)),
    adaptation,
  };
}

/** Windows looks for a library beside the one that needs it, and ROCm's read their kernels from folders there. */
async function copyWhole({ home }: ForeignBuild, folder: string): Promise<string[]> {
  await cp(home, folder, { recursive: true, filter: (path) => !/\.exe$|^engine-/.test(basename(path)) });
  return [];
}

/** Other makers' libraries stay where they are, since they load further files from there. Returns their folders. */
async function copyOwn({ home, libraries }: ForeignBuild, folder: string, elsewhere: string[] = []): Promise<string[]> {
  const needed = await dependenciesOf([...libraries.values()], [home, ...elsewhere]);
  // HRX's own libraries are built in folders of their own.
  for (const path of needed) if (/^lib(hrx|loomc)\.so/.test(basename(path))) libraries.set(basename(path), path);
  for (const [name, path] of libraries) await copyFile(await realpath(path), join(folder, name));

  const folders = needed.filter((path) => !libraries.has(basename(path))).map((path) => dirname(path));
  // HRX opens HSA by itself, so no listing names it or what it needs.
  const hsa = (await readdir(home))
    .filter((name) => name.startsWith("libhsa-runtime64.so"))
    .map((name) => join(home, name));
  if (hsa.length > 0) folders.push(home, ...(await dependenciesOf(hsa, [home])).map((path) => dirname(path)));
  return [...new Set(folders.map((each) => join(each)))].filter((each) => !SYSTEM_FOLDER.test(each));
}

async function dependenciesOf(libraries: string[], folders: string[]): Promise<string[]> {
  const ldd = Bun.which("ldd", { PATH: `${process.env.PATH}:/usr/bin` });
  if (!ldd) throw new UserError("there is no ldd to list what the libraries need: install libc-bin or glibc-common");
  const env = { ...process.env, ...searchPath(folders) };
  const listing = await Bun.spawn([ldd, ...libraries], { env, stderr: "ignore" }).stdout.text();
  return [...new Set([...listing.matchAll(/ => (\/.*) \(0x/g)].flatMap((match) => match.slice(1)))];
}
