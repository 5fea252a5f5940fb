import { join } from "node:path";
import { contentKey } from "../../src/common/support/hash.ts";
import pins from "../../third_party/llama.cpp.json";
import { cachedBuild } from "./cached-build.ts";
import { copyMatching, filesKey, mirror, readFiles } from "./files.ts";
import { projectPath } from "./layout.ts";
import { COMMON_OPTIONS, CPU_VARIANTS, compileLlama, readAdditions } from "./llama-cmake.ts";
import { type Change, CPU_SOURCE, prebuiltFolder, readPatches, VULKAN_SOURCE } from "./llama-source.ts";
import { LINUX } from "./platform.ts";

const LIBRARIES = /^(lib)?(ggml|ggml-base|ggml-rpc|llama|llama-common|mtmd)\.(so|dll)$/;
const HEADERS = "{include,ggml/include,common,tools/mtmd,vendor,src}/**/*.{h,hpp}";

/** The changes that affect these libraries. The Vulkan backend and our CPU variant have builds of their own. */
export function llamaChanges(changes: Change[]): Change[] {
  return changes.filter(({ file }) => !file.startsWith(VULKAN_SOURCE) && !file.startsWith(CPU_SOURCE));
}

/**
 * Builds llama.cpp with our patches and kernels. The result has the headers in `source/`, and in `lib/` every library
 * except the Vulkan backend and our CPU variant.
 */
export async function buildLlama(platform = LINUX): Promise<string> {
  const patches = await readPatches();
  const changes = llamaChanges(patches.flatMap((patch) => patch.changes));
  const ownCpu = platform !== LINUX;
  const options = {
    ...COMMON_OPTIONS,
    GGML_RPC: "ON",
    ...(ownCpu && CPU_VARIANTS),
    ...platform.options,
  };
  const additions = await readAdditions("kernels.cmake", `${platform.name}.cmake`, `${platform.name}-variants.cmake`);
  const folders = "architectures,delta-net,experts,graph,include,llama,rpc,sparse";
  const kernels = await readFiles(projectPath("kernels"), `{${folders}}/**`);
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
