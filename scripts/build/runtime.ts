import { cp, readdir, rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { describeRuntime } from "../../src/runtime/describe.ts";
import { BUILT_IN } from "../../src/runtime/embedded.ts";
import { BRIDGE_ABI, readRuntime } from "../../src/runtime/manifest.ts";
import { ensureFolder, writeAtomically } from "../../src/support/atomic.ts";
import { contentKey } from "../../src/support/hash.ts";
import pins from "../../third_party/llama.cpp.json";
import { buildBridge } from "./bridge.ts";
import { buildCachePath, projectPath } from "./layout.ts";
import { buildLlama } from "./llama.ts";
import { readPatches } from "./llama-source.ts";
import { run } from "./shell.ts";

/** The built-in runtime's folder. */
export async function buildRuntime({ vulkan }: { vulkan: boolean }): Promise<string> {
  const llama = await buildLlama();
  const bridge = await buildBridge(llama);
  const key = contentKey(llama, ...bridge, JSON.stringify({ vulkan, BRIDGE_ABI }));
  return ensureFolder(buildCachePath(`runtime-${key}`), async (staging) => {
    await cp(join(llama, "lib"), staging, { recursive: true });
    for (const library of bridge) await cp(library, join(staging, basename(library)));
    if (!vulkan) await rm(join(staging, "libggml-vulkan.so"));
    const patches = (await readPatches()).map(({ name, sha256 }) => ({ name, sha256 }));
    await describeRuntime(staging, { name: BUILT_IN, llamaVersion: pins.version, patches });
  });
}

/** Leaves exactly these runtimes in `build/` as archives, where the source finds them, and returns their paths. */
export async function stageRuntimes(folders: string[]): Promise<string[]> {
  const staged: string[] = [];
  for (const folder of folders) {
    const { manifest } = await readRuntime(folder);
    const archive = projectPath("build", `runtime.${manifest.name}.${manifest.hash}.tar`);
    if (!(await Bun.file(archive).exists())) {
      await writeAtomically(archive, (temporary) => run(["tar", "-chf", temporary, "-C", folder, "."]));
    }
    staged.push(archive);
  }
  for (const name of await readdir(projectPath("build"))) {
    if (name.startsWith("runtime.") && !staged.includes(projectPath("build", name)))
      await rm(projectPath("build", name));
  }
  return staged;
}
