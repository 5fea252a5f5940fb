import { cp, readdir, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { ensureFolder, writeAtomically } from "../../src/common/support/atomic.ts";
import { UserError } from "../../src/common/support/errors.ts";
import { contentKey } from "../../src/common/support/hash.ts";
import { NEEDS_FILE, needsOf } from "../../src/runtime/abi/needs.ts";
import { keepHeaders } from "../../src/runtime/add/headers.ts";
import { describeRuntime } from "../../src/runtime/describe.ts";
import { BRIDGE_SOURCES, BUILT_IN } from "../../src/runtime/embedded.ts";
import { MIGRATED, readRuntime } from "../../src/runtime/manifest.ts";
import pins from "../../third_party/llama.cpp.json";
import { buildBridge } from "./bridge.ts";
import { buildCpu } from "./cpu.ts";
import { filesKey, readFiles } from "./files.ts";
import { buildCachePath, projectPath } from "./layout.ts";
import { buildLlama } from "./llama.ts";
import { readPatches } from "./llama-source.ts";
import { buildLlguidance } from "./llguidance.ts";
import { LINUX, type Platform } from "./platform.ts";
import { run } from "./shell.ts";
import { buildVulkan } from "./vulkan.ts";

const DESCRIBER = "{describe.ts,manifest.ts,add/find-traits.ts}";

/** Builds the built-in runtime, unless it is cached, and returns its folder. */
export async function buildRuntime({
  vulkan,
  llguidance = true,
  platform = LINUX,
}: {
  vulkan: boolean;
  llguidance?: boolean;
  platform?: Platform;
}): Promise<string> {
  const llama = await buildLlama(platform);
  const backends = [await buildCpu(platform), ...(vulkan ? [await buildVulkan(platform)] : [])];
  const libraries = [...(await buildBridge(llama, platform)), ...backends];
  if (llguidance) libraries.push(...(await buildLlguidance(platform)));
  const patches = (await readPatches()).map(({ name, sha256 }) => ({ name, sha256 }));
  const headers = ["include", "ggml/include"].map((folder) => join(llama, "source", folder));
  const needs = JSON.stringify(needsOf(projectPath("ffi"), headers));
  const bridge = filesKey(await readFiles(projectPath("ffi")));
  // The code that writes the manifest counts too, so that a new trait or format makes a new runtime.
  const describer = filesKey(await readFiles(projectPath("src/runtime"), DESCRIBER));
  const key = contentKey(llama, ...libraries, needs, bridge, describer, JSON.stringify(patches));
  return ensureFolder(buildCachePath(`runtime-${key}`), async (staging) => {
    await cp(join(llama, "lib"), staging, { recursive: true });
    for (const library of libraries) await cp(library, join(staging, basename(library)));
    await Bun.write(join(staging, NEEDS_FILE), needs);
    await keepHeaders({ core: headers, optional: [] }, staging);
    await platform.addCompilersLibraries?.(staging);
    await describeRuntime(staging, { name: BUILT_IN, llamaVersion: pins.version, patches, bridge });
  });
}

/**
 * Archives these runtimes in `place`, deletes any other runtime's archive there, and returns the paths. When engine
 * runs from its source, it reads the archives in `build/`.
 */
export async function stageRuntimes(folders: string[], place = "build"): Promise<string[]> {
  const staged: string[] = [];
  const names = new Set<string>();
  for (const folder of folders) {
    const { manifest } = await readRuntime(folder);
    if (names.has(manifest.name))
      throw new UserError(`two runtimes are named ${manifest.name}: add one under another name`);
    names.add(manifest.name);
    // This differs from the manifest's hash once a migration has replaced the bridge.
    const hash = contentKey(JSON.stringify(manifest.libraries));
    const archive = projectPath(place, `runtime.${manifest.name}.${hash}.tar`);
    if (!(await Bun.file(archive).exists())) {
      await writeAtomically(archive, (temporary) =>
        run(["tar", "-chf", temporary, `--exclude=./${MIGRATED}*`, "-C", folder, "."]),
      );
    }
    staged.push(archive);
  }
  for (const name of await readdir(projectPath(place))) {
    if (name.startsWith("runtime.") && !staged.includes(projectPath(place, name))) await rm(projectPath(place, name));
  }
  return staged;
}

/** Leaves the bridge's sources in `build/`, for `engine runtime add`, and returns the archive's path. */
export async function stageBridgeSources(): Promise<string> {
  const archive = projectPath("build", BRIDGE_SOURCES);
  await writeAtomically(archive, (temporary) => run(["tar", "-cf", temporary, "-C", projectPath("ffi"), "."]));
  return archive;
}
