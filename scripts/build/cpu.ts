import { cp } from "node:fs/promises";
import { join } from "node:path";
import { contentKey } from "../../src/common/support/hash.ts";
import pins from "../../third_party/llama.cpp.json";
import { cachedBuild } from "./cached-build.ts";
import { filesKey, mirror, readFiles } from "./files.ts";
import { projectPath } from "./layout.ts";
import { COMMON_OPTIONS, CPU_VARIANTS, compileLlama, readAdditions } from "./llama-cmake.ts";
import { backendChanges, CPU_SOURCE, readPatches } from "./llama-source.ts";
import { LINUX } from "./platform.ts";

/** Strix Halo's cores are Zen 5, which take this variant. */
const TARGET = "ggml-cpu-zen4";

/** The path of the one variant of the CPU backend that has our patches and kernels. */
export async function buildCpu(platform = LINUX): Promise<string> {
  const patches = await readPatches();
  const changes = backendChanges(
    CPU_SOURCE,
    patches.flatMap((patch) => patch.changes),
  );
  const options = { ...COMMON_OPTIONS, ...CPU_VARIANTS, ...platform.options };
  const additions = await readAdditions("cpu.cmake", `${platform.name}.cmake`);
  const kernels = await readFiles(projectPath("kernels"), "{cpu,include}/**");
  const keys = {
    setUp: contentKey(JSON.stringify([pins, options]), filesKey(additions)),
    sources: contentKey(JSON.stringify(changes), filesKey(kernels)),
  };

  const name = platform.library(TARGET);
  const folder = await cachedBuild("cpu", keys, async (work, staging) => {
    const KERNELS = join(work, "kernels");
    await mirror(kernels, KERNELS);
    const build = { patches, additions, options: { ...options, KERNELS }, target: TARGET };
    await cp(join((await compileLlama(work, build)).binaries, name), join(staging, name));
  });
  return join(folder, name);
}
