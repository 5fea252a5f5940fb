import { existsSync } from "node:fs";
import { cp, readdir } from "node:fs/promises";
import { join } from "node:path";
import { ensureFolder } from "../../src/support/atomic.ts";
import { contentKey } from "../../src/support/hash.ts";
import pins from "../../third_party/llama.cpp.json";
import { buildWithCmake } from "./cmake.ts";
import { buildCachePath, exclusively, projectPath } from "./layout.ts";
import { checkOutPatched, type Patch, readPatches } from "./llama-source.ts";
import { unpackPinned } from "./tarball.ts";
import { requireToolchain } from "./toolchain.ts";

const OPTIONS = {
  BUILD_SHARED_LIBS: "ON",
  CMAKE_BUILD_WITH_INSTALL_RPATH: "ON",
  CMAKE_INSTALL_RPATH: "$ORIGIN",
  // The prebuilt backends ask for libggml-base.so without a version.
  CMAKE_PLATFORM_NO_VERSIONED_SONAME: "ON",
  GGML_BACKEND_DL: "ON",
  GGML_CCACHE: "OFF",
  GGML_CPU: "OFF",
  GGML_NATIVE: "OFF",
  GGML_OPENMP: "OFF",
  GGML_RPC: "ON",
  LLAMA_BUILD_APP: "OFF",
  LLAMA_BUILD_EXAMPLES: "OFF",
  LLAMA_BUILD_IS_DEV: "OFF",
  LLAMA_BUILD_TESTS: "OFF",
  LLAMA_OPENSSL: "OFF",
  LLAMA_USE_PREBUILT_UI: "OFF",
};

/** The backends that come prebuilt, and what builds each from source instead. */
const BACKENDS = [
  {
    name: "cpu",
    libraries: /^libggml-cpu.*\.so$/,
    options: { GGML_CPU: "ON", GGML_CPU_ALL_VARIANTS: "ON" },
  },
  { name: "vulkan", libraries: /^libggml-vulkan\.so$/, options: { GGML_VULKAN: "ON" } },
];

const LIBRARIES = /^lib(ggml|ggml-base|ggml-rpc|llama|llama-common|mtmd)\.so$/;
const HEADER_FOLDERS = ["include", "ggml/include", "common", "tools/mtmd", "vendor", "src"];
const TOOLS = ["llama-server", "llama-perplexity", "llama-quantize", "llama-imatrix", "llama-gguf-split"];

/** The backends to compile: those in `requested`, and every one that a patch touches. */
export function backendsFromSource(patches: Patch[], requested = process.env.ENGINE_BUILD_BACKENDS ?? ""): string[] {
  const touched = (name: string) =>
    patches.some(({ files }) => files.some((file) => file.startsWith(`ggml/src/ggml-${name}/`)));
  return BACKENDS.map(({ name }) => name).filter((name) => requested.split(",").includes(name) || touched(name));
}

/** The patched llama.cpp: `lib/` with every backend, and `source/` with its headers. */
export function buildLlama(): Promise<string> {
  return cachedBuild("llama", ["engine-libraries"], async ({ source, output, fromSource }, staging) => {
    const prebuilt = await unpackPinned(pins.backends, "bins/linux-x64-vulkan");
    await copyMatching(join(output, "bin"), LIBRARIES, join(staging, "lib"));
    for (const { name, libraries } of BACKENDS) {
      await copyMatching(fromSource.includes(name) ? join(output, "bin") : prebuilt, libraries, join(staging, "lib"));
    }
    for (const header of new Bun.Glob(`**/*.{h,hpp}`).scanSync(source)) {
      if (HEADER_FOLDERS.some((folder) => header.startsWith(`${folder}/`))) {
        await cp(join(source, header), join(staging, "source", header));
      }
    }
  });
}

/** A folder with llama-server and llama.cpp's other tools, on the same libraries as the built-in runtime. */
export async function buildPeer(): Promise<string> {
  const llama = await buildLlama();
  return cachedBuild("peer", TOOLS, async ({ output }, staging) => {
    await copyMatching(join(output, "bin"), /^(lib)?llama-/, staging);
    await cp(join(llama, "lib"), staging, { recursive: true });
  });
}

interface Tree {
  source: string;
  output: string;
  fromSource: string[];
}

/** Builds `targets` and lets `collect` keep the results, once for each pin, set of patches and options. */
async function cachedBuild(
  name: string,
  targets: string[],
  collect: (tree: Tree, staging: string) => Promise<void>,
): Promise<string> {
  const patches = await readPatches();
  const fromSource = backendsFromSource(patches);
  const options = BACKENDS.reduce<Record<string, string>>(
    (all, backend) => (fromSource.includes(backend.name) ? Object.assign(all, backend.options) : all),
    { ...OPTIONS },
  );
  const additions = await Bun.file(projectPath("third_party/build.cmake")).text();
  const treeKey = contentKey(JSON.stringify([pins, options]), additions);
  const result = buildCachePath(`${name}-${contentKey(treeKey, ...targets, ...patches.map(({ sha256 }) => sha256))}`);
  if (existsSync(result)) return result;

  requireToolchain();
  const work = buildCachePath(`work-${treeKey}`);
  const tree = { source: join(work, "source"), output: join(work, "output"), fromSource };
  return exclusively(work, () =>
    ensureFolder(result, async (staging) => {
      await checkOutPatched(tree.source, patches);
      const include = join(work, "build.cmake");
      await Bun.write(include, additions);
      const label = `llama.cpp ${pins.version}`;
      await buildWithCmake({ label, ...tree, options: { ...options, CMAKE_PROJECT_INCLUDE: include }, targets });
      await collect(tree, staging);
    }),
  );
}

async function copyMatching(from: string, names: RegExp, to: string): Promise<void> {
  for (const name of await readdir(from)) {
    if (names.test(name)) await cp(join(from, name), join(to, name), { dereference: true });
  }
}
