import { link, readdir } from "node:fs/promises";
import { join } from "node:path";
import { ensureFolder } from "../../src/common/support/atomic.ts";
import { contentKey } from "../../src/common/support/hash.ts";
import pins from "../../third_party/llama.cpp.json";
import { cachedBuild } from "./cached-build.ts";
import { copyMatching, filesKey } from "./files.ts";
import { buildCachePath } from "./layout.ts";
import { COMMON_OPTIONS, compileLlama, readAdditions } from "./llama-cmake.ts";
import { prebuiltFolder } from "./llama-source.ts";
import { buildRuntime } from "./runtime.ts";

/**
 * The libraries to take from the built-in runtime. The tools keep their own llama-common and mtmd, whose headers they
 * were compiled with.
 */
export const COMPUTING_LIBRARIES = /^lib(ggml|llama\.)/;

/** A folder with llama-server and llama.cpp's other tools, on the prebuilt libraries and with none of our patches. */
export async function buildPeer(): Promise<string> {
  const additions = await readAdditions("peer.cmake");
  const setUp = contentKey(JSON.stringify([pins, COMMON_OPTIONS]), filesKey(additions));
  return cachedBuild("peer", { setUp, sources: "" }, async (work, staging) => {
    const PREBUILT = await prebuiltFolder();
    const build = { patches: [], additions, options: { ...COMMON_OPTIONS, PREBUILT }, target: "engine-tools" };
    const { binaries } = await compileLlama(work, build);
    await copyMatching(binaries, /^(libmtmd|(lib)?llama-)/, staging);
    await copyMatching(PREBUILT, /\.so$/, staging);
  });
}

/** A folder with the same tools on the built-in runtime's libraries, so with our patches and kernels. */
export async function buildPatchedPeer({ vulkan }: { vulkan: boolean }): Promise<string> {
  const [peer, runtime] = [await buildPeer(), await buildRuntime({ vulkan })];
  return ensureFolder(buildCachePath(`peer-patched-${contentKey(peer, runtime)}`), async (staging) => {
    // Hard links, since a tool looks for its libraries beside its real path.
    for (const name of await readdir(runtime)) {
      if (COMPUTING_LIBRARIES.test(name)) await link(join(runtime, name), join(staging, name));
    }
    for (const name of await readdir(peer)) {
      // The tools ask for two libraries by longer names, such as libllama.vulkan.v0.9.0.so.
      const ours = name.replace(/\..*/, ".so");
      if (!COMPUTING_LIBRARIES.test(name)) await link(join(peer, name), join(staging, name));
      else if (ours !== name) await link(join(staging, ours), join(staging, name));
    }
  });
}
