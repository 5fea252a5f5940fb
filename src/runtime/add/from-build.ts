import { existsSync } from "node:fs";
import { copyFile, cp, readdir, realpath, rm } from "node:fs/promises";
import { basename, dirname, join, relative, sep } from "node:path";
import { UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { fileOf, searchPath } from "../../common/system/libraries.ts";
import type { Origin } from "../describe.ts";
import { embeddedRuntime } from "../embedded.ts";
import { bridgeFromHeaders, bridgeWithoutHeaders } from "./bridge.ts";
import { BuiltInBridge } from "./built-in-bridge.ts";
import { findPatches, hasPatch } from "./find-traits.ts";
import { keepHeaders } from "./headers.ts";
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
    ? await copyWhole(build, folder, source.libraryPath)
    : await copyOwn(build, folder, source.libraryPath);
  const bridge = new BuiltInBridge(await embeddedRuntime(), folder, libraryPath);
  const hasHeaders = build.headers.core.length > 0;
  const adaptation = await (hasHeaders
    ? bridgeFromHeaders(bridge, build.headers)
    : bridgeWithoutHeaders(bridge, build.version));
  if (hasHeaders) await keepHeaders(build.headers, folder);
  if (adaptation) {
    log.info("this runtime goes without vision and drafting with a model, which need its source tree and a compiler");
  }
  const patches = await findPatches(folder, build.source, bridge.builtIn);
  // A build with our attention has our kernels, which stay off unless this part selects them.
  if (hasPatch(patches, "paged-attention")) await bridge.copyMissingParts(["kernels"]);

  const inside = (path: string) => path.startsWith(folder + sep);
  // llama.cpp's libraries have been copied, so an unpacked archive is kept only for its third-party libraries.
  if (inside(build.home) && build.forWindows) await rm(source.folder, { recursive: true });
  else for (const path of build.libraries.values()) if (inside(path)) await rm(await realpath(path));
  return {
    llamaVersion: build.version,
    patches,
    libraryPath: libraryPath.map((path) => (inside(path) ? relative(folder, path) : path)),
    adaptation,
  };
}

/** Copies the whole folder. Windows looks for a DLL beside the one that needs it, and ROCm keeps its kernels there. */
async function copyWhole({ home }: ForeignBuild, folder: string, elsewhere: string[] = []): Promise<string[]> {
  await cp(home, folder, { recursive: true, filter: (path) => !/\.exe$|^engine-/.test(basename(path)) });
  // Windows searches its own folder before the PATH, and a GPU's driver may have left an older HIP there.
  for (const other of elsewhere) {
    const hip = (await readdir(other)).filter(
      (name) => /^amdhip64.*\.dll$/i.test(name) && !existsSync(join(folder, name)),
    );
    for (const name of hip) await copyFile(join(other, name), join(folder, name));
  }
  return elsewhere;
}

/**
 * Copies llama.cpp's own libraries, and returns the folders of the third-party ones that they need. Those stay where
 * they are, since they load further files from there.
 */
async function copyOwn({ home, libraries }: ForeignBuild, folder: string, elsewhere: string[] = []): Promise<string[]> {
  const needed = await dependenciesOf([...libraries.values()], [home, ...elsewhere]);
  // HRX's own libraries are built in folders of their own.
  for (const path of needed) if (/^lib(hrx|loomc)\.so/.test(basename(path))) libraries.set(basename(path), path);
  for (const [name, path] of libraries) await copyFile(await realpath(path), join(folder, name));

  const folders = needed.filter((path) => !libraries.has(basename(path))).map((path) => dirname(path));
  // HRX opens the HSA runtime at run time, so ldd lists neither it nor what it needs.
  const hsa = (await readdir(home))
    .filter((name) => name.startsWith("libhsa-runtime64.so"))
    .map((name) => join(home, name));
  if (hsa.length > 0) folders.push(home, ...(await dependenciesOf(hsa, [home])).map((path) => dirname(path)));
  // ROCm opens some of its libraries at run time too, so all of the folders that were named for it are kept.
  return [...new Set([...elsewhere, ...folders].map((each) => join(each)))].filter((each) => !SYSTEM_FOLDER.test(each));
}

async function dependenciesOf(libraries: string[], folders: string[]): Promise<string[]> {
  const ldd = Bun.which("ldd", { PATH: `${process.env.PATH}:/usr/bin` });
  if (!ldd) throw new UserError("there is no ldd to list what the libraries need: install libc-bin or glibc-common");
  const env = { ...process.env, ...searchPath(folders) };
  const listing = await Bun.spawn([ldd, ...libraries], { env, stderr: "ignore" }).stdout.text();
  return [...new Set([...listing.matchAll(/ => (\/.*) \(0x/g)].flatMap((match) => match.slice(1)))];
}
