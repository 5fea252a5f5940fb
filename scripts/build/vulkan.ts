import { cp } from "node:fs/promises";
import { join } from "node:path";
import { UserError } from "../../src/common/support/errors.ts";
import { contentKey } from "../../src/common/support/hash.ts";
import pins from "../../third_party/llama.cpp.json";
import { cachedBuild } from "./cached-build.ts";
import { buildWithCmake } from "./cmake.ts";
import { filesKey, mirror, readFiles } from "./files.ts";
import { projectPath } from "./layout.ts";
import { buildLlama } from "./llama.ts";
import {
  backendChanges,
  type Change,
  checkOutPatched,
  prebuiltFolder,
  readPatches,
  VULKAN_SOURCE,
} from "./llama-source.ts";
import { LINUX, type Platform } from "./platform.ts";
import { findShaderCompiler, type ShaderCompiler } from "./shader-compiler.ts";

export const VULKAN_LIBRARY = "libggml-vulkan.so";

/** The path of the Vulkan backend with our kernels, or else of the prebuilt one, unless `ENGINE_REQUIRE_KERNELS` is set. */
export async function buildVulkan(platform = LINUX): Promise<string> {
  const compiler = await findShaderCompiler().catch((error) => {
    if (!(error instanceof UserError)) throw error;
    if (process.env.ENGINE_REQUIRE_KERNELS || platform !== LINUX)
      throw new UserError(`engine's Vulkan kernels cannot be built, since ${error.message}`);
    console.error(`Building without engine's own Vulkan kernels, since ${error.message}`);
  });
  return join(
    compiler ? await compileVulkan(compiler, platform) : await prebuiltFolder(),
    platform.library("ggml-vulkan"),
  );
}

/** The changes that count for the Vulkan backend. */
export function vulkanChanges(changes: Change[]): Change[] {
  const shader = changes.find(({ file }) => file.startsWith(`${VULKAN_SOURCE}vulkan-shaders/`));
  if (shader) {
    throw new UserError(`a patch changes ${shader.file}, which comes compiled: add a shader to kernels/vulkan instead`);
  }
  return backendChanges(VULKAN_SOURCE, changes);
}

async function compileVulkan(compiler: ShaderCompiler, platform: Platform): Promise<string> {
  const patches = await readPatches();
  const changes = vulkanChanges(patches.flatMap((patch) => patch.changes));
  const kernels = await readFiles(projectPath("kernels"), "{*,include/**,vulkan/**}");
  const keys = {
    setUp: contentKey(JSON.stringify([pins, compiler, ...Object.entries(platform.options)])),
    sources: contentKey(JSON.stringify(changes), filesKey(kernels)),
  };

  return cachedBuild("vulkan", keys, async (work, staging) => {
    const folders = { source: join(work, "kernels"), output: join(work, "output") };
    const LLAMA_SOURCE = join(work, "source");
    await checkOutPatched(LLAMA_SOURCE, patches);
    await mirror(kernels, folders.source);
    const PREBUILT = await prebuiltFolder();
    const GGML_BASE = join(
      platform === LINUX ? PREBUILT : join(await buildLlama(platform), "lib"),
      platform.library("ggml-base"),
    );
    const options = { LLAMA_SOURCE, PREBUILT, GGML_BASE, VULKAN_PREFIX: compiler.prefix, ...platform.options };
    const name = platform.library("ggml-vulkan");
    const built = await buildWithCmake({ label: "the Vulkan backend", ...folders, options, target: "ggml-vulkan" });
    await cp(join(built, name), join(staging, name));
  });
}
