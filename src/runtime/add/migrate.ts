// Gives today's bridge and traits to a runtime that another release of engine added or packed.
import { existsSync } from "node:fs";
import { copyFile, link, mkdir, readdir, readlink, symlink } from "node:fs/promises";
import { dirname, isAbsolute, join } from "node:path";
import { ensureFolder } from "../../common/support/atomic.ts";
import { isSystemError } from "../../common/support/errors.ts";
import { fileSha256 } from "../../common/support/hash.ts";
import { log } from "../../common/support/log.ts";
import { cachePath } from "../../common/support/paths.ts";
import { libraryFile, linkageOf } from "../abi/linkage.ts";
import { describeRuntime, type Origin } from "../describe.ts";
import { embeddedRuntime } from "../embedded.ts";
import { libraryIn, MANIFEST_FILE, MIGRATED, partOf, type StoredRuntime } from "../manifest.ts";
import { bridgeFromHeaders, bridgeWithoutHeaders } from "./bridge.ts";
import { BuiltInBridge } from "./built-in-bridge.ts";
import { OPTIONAL_PARTS } from "./compile.ts";
import { findPatches } from "./find-traits.ts";
import { HEADERS_FILE, keepHeaders, openHeaders } from "./headers.ts";
import { type ForeignBuild, headersIn, surveyBuild } from "./survey.ts";

/** Where a system's packages put llama.cpp. A runtime's `libraryPath` leaves these out. */
const SYSTEM_INSTALLS = ["/usr", "/usr/local"];

/**
 * Makes a complete runtime in a new folder of this `name` inside the stored one, and returns its path. The stored files
 * are never changed, so a failure loses nothing, and the release that added the runtime can go on using it.
 */
export async function migrate(stored: StoredRuntime, name: string): Promise<string> {
  const fill = async (folder: string) => {
    log.info(`giving the runtime ${stored.manifest.name} the bridge of this release, which happens once`);
    await linkFiles(
      stored.folder,
      folder,
      (file) => !partOf(file) && file !== MANIFEST_FILE && !file.startsWith(MIGRATED),
    );
    await describeRuntime(folder, { ...(await replaceBridge(folder, stored)), name: stored.manifest.name });
  };
  return ensureFolder(join(stored.folder, name), fill).catch((error) => {
    if (!isSystemError(error) || !["EROFS", "EACCES", "EPERM"].includes(`${error.code}`)) throw error;
    return ensureFolder(cachePath("runtimes", name), fill);
  });
}

/** Makes a bridge in `folder`, which has the stored runtime's files but for its bridge, with the parts that it had. */
export async function replaceBridge(folder: string, stored: StoredRuntime): Promise<Origin> {
  const { name, hash, llamaVersion, capabilities, libraryPath = [] } = stored.manifest;
  const bridge = new BuiltInBridge(await embeddedRuntime(), folder, libraryPath);
  const build = await originalBuild(stored);
  if (!existsSync(join(folder, HEADERS_FILE))) await recoverHeaders(stored.folder, build, folder);
  await using headers = await openHeaders(folder);
  const adaptation = await (headers
    ? bridgeFromHeaders(bridge, headers)
    : bridgeWithoutHeaders(bridge, llamaVersion, stored));
  await bridge.copyMissingParts(capabilities.filter((part) => part !== "layout"));

  for (const [part, gives] of Object.entries({ ...OPTIONAL_PARTS, kernels: "our kernels" })) {
    if (!capabilities.includes(part) || libraryFile(folder, `libengine-${part}.so`)) continue;
    log.warn(`the runtime ${name} now goes without ${gives}: add it again from its source tree, with a C++ compiler`);
  }
  // Before the format 3, no added build was searched for our patches.
  const isKnown = stored.manifest.format === 3 || stored.manifest.patches.length > 0;
  const patches = isKnown ? stored.manifest.patches : await findPatches(folder, build?.source, bridge.builtIn);
  return { llamaVersion, hash, patches, libraryPath, adaptation };
}

/** Before the format 3, a runtime kept no copy of its headers. This keeps one in `folder` if they can still be found. */
async function recoverHeaders(stored: string, build: ForeignBuild | undefined, folder: string): Promise<void> {
  const find = (...patterns: string[]) =>
    patterns.flatMap((pattern) => [...new Bun.Glob(pattern).scanSync({ cwd: stored, absolute: true })])[0];
  // The archive that it was added from may have been unpacked inside it.
  const unpacked = find("archive/include/llama.h", "archive/*/include/llama.h");
  const headers = build?.headers ?? (unpacked && headersIn(dirname(dirname(unpacked))));
  if (headers) return keepHeaders(headers, folder);
  // An earlier migration may have found the build before it was deleted.
  const kept = find(`${MIGRATED}${"?".repeat(32)}/${HEADERS_FILE}`);
  if (kept) await copyFile(kept, join(folder, HEADERS_FILE));
}

/**
 * The build that a runtime was added from, if it is still there with its headers and the same `libllama`. No manifest
 * names it, but a library that CMake built names its folder, and an install holds libraries that the runtime uses.
 */
async function originalBuild(stored: StoredRuntime): Promise<ForeignBuild | undefined> {
  const { libraries, libraryPath = [] } = stored.manifest;
  const { sha256 } = libraries.find(({ name }) => name === libraryIn(stored, "libllama.so")) ?? {};
  const folders = [...linkageOf(stored.folder, "libllama.so").runPath, ...libraryPath, ...SYSTEM_INSTALLS];
  for (const folder of folders.filter(isAbsolute)) {
    try {
      const build = surveyBuild(folder);
      const library = libraryFile(build.home, "libllama.so");
      if (library && build.headers.core.length > 0 && (await fileSha256(library)) === sha256) return build;
    } catch {
      // The folder is gone, or holds no llama.cpp.
    }
  }
  return undefined;
}

/** Fills `to` with hard links, since ROCm's libraries take gigabytes. Files are copied where no link can be made. */
export async function linkFiles(from: string, to: string, wanted = (_: string) => true): Promise<void> {
  await mkdir(to, { recursive: true });
  for (const entry of await readdir(from, { withFileTypes: true })) {
    if (!wanted(entry.name)) continue;
    const [source, target] = [join(from, entry.name), join(to, entry.name)];
    if (entry.isDirectory()) await linkFiles(source, target);
    else if (entry.isSymbolicLink()) await symlink(await readlink(source), target);
    else await link(source, target).catch(() => copyFile(source, target));
  }
}
