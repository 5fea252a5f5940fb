import { join } from "node:path";
import { contentKey } from "../../src/support/hash.ts";
import pins from "../../third_party/llama.cpp.json";
import { cachedBuild } from "./cached-build.ts";
import { copyMatching, filesKey, mirror, readFiles } from "./files.ts";
import { projectPath } from "./layout.ts";
import { COMMON_OPTIONS, compileLlama, readAdditions } from "./llama-cmake.ts";
import { type Change, prebuiltFolder, readPatches, VULKAN_SOURCE } from "./llama-source.ts";
import { LINUX } from "./platform.ts";

const LIBRARIES = /^(lib)?(ggml|ggml-base|ggml-rpc|llama|llama-common|mtmd)\.(so|dll)$/;
const HEADERS = "{include,ggml/include,common,tools/mtmd,vendor,src}/**/*.{h,hpp}";

/** The changes that count for these libraries. The Vulkan backend has a build of its own. */
export function llamaChanges(changes: Change[]): Change[] {
  return changes.filter(({ file }) => !file.startsWith(VULKAN_SOURCE));
}

/** The CPU backend comes prebuilt, unless a patch touches it. */
export function changesCpuBackend(changes: Change[]): boolean {
  return changes.some(({ file }) => file.startsWith("ggml/src/ggml-cpu/"));
}

/** llama.cpp with our patches and own files: `lib/` with all but the Vulkan backend, and `source/` with headers. */
export async function buildLlama(platform = LINUX): Promise<string> {
  const patches = await readPatches();
  const changes = llamaChanges(patches.flatMap((patch) => patch.changes));
  const ownCpu = platform !== LINUX || changesCpuBackend(changes);
  const options = {
    ...COMMON_OPTIONS,
    GGML_RPC: "ON",
    ...(ownCpu && { GGML_CPU: "ON", GGML_CPU_ALL_VARIANTS: "ON" }),
    ...platform.options,
  };
  const additions = await readAdditions("kernels.cmake", `${platform.name}.cmake`);
  const kernels = await readFiles(projectPath("kernels"), "{architectures,include,llama}/**");
  const keys = {
    setUp: contentKey(JSON.stringify([pins, options]), filesKey(additions)),
    sources: contentKey(JSON.stringify(changes), filesKey(kernels)),
  };

  return cachedBuild("llama", keys, async (work, staging) => {
    const KERNELS = join(work, "kernels");
    await mirror(kernels, KERNELS);
    const build = { patches, additions, options: { ...options, KERNELS }, target: "engine-libraries" };
    const { source, binaries } = await compileLlama(work, build);
    await copyMatching(binaries, LIBRARIES, join(staging, "lib"));
    await copyMatching(
      ownCpu ? binaries : await prebuiltFolder(),
      /^(lib)?ggml-cpu.*\.(so|dll)$/,
      join(staging, "lib"),
    );
    await mirror(await readFiles(source, HEADERS), join(staging, "source"));
  });
}
