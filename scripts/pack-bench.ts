// Packs all that a GPU host without a network needs for benchmarks: npm run pack-bench -- [--outfile FILE]
import { readFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { parseArgs } from "node:util";
import { UserError } from "../src/common/support/errors.ts";
import { userPath } from "../src/common/support/paths.ts";
import { MiB } from "../src/common/support/units.ts";
import { buildExecutable, DEFAULT_BUILD } from "./build/executable.ts";
import { readFiles } from "./build/files.ts";
import { buildCachePath, projectPath } from "./build/layout.ts";
import { pristineSource } from "./build/llama-source.ts";
import { buildPeer, COMPUTING_LIBRARIES } from "./build/peer.ts";
import { buildRuntime, stageRuntimes } from "./build/runtime.ts";
import { script } from "./build/shell.ts";
import { VULKAN_LIBRARY } from "./build/vulkan.ts";
import { type Member, writeArchive } from "./pack/archive.ts";
import { commonMiddle, inPieces } from "./pack/pieces.ts";

const LIMIT_MEGABYTES = 60;
const UNUSED_TOOLS = /llama-(imatrix|gguf-split)/;
const CUDA_SOURCE = "{CMakeLists.txt,cmake/*,include/*,src/*,src/ggml-cpu/*.h,src/ggml-cuda/**}";

const { values } = parseArgs({
  options: { outfile: { type: "string", default: projectPath("dist/engine-bench.tar.xz") } },
});

async function member(path: string, from: string, executable = false): Promise<Member> {
  return { path, bytes: await readFile(from), executable };
}

/** The programs and libraries of `folder` but its Vulkan backend, each at the path that `place` gives. */
async function binariesIn(folder: string, place: (name: string) => string): Promise<Member[]> {
  return [...(await readFiles(folder, "{lib,llama-}*"))]
    .filter(([name]) => name !== VULKAN_LIBRARY && !UNUSED_TOOLS.test(name))
    .map(([name, bytes]) => ({ path: place(name), bytes, executable: true }));
}

await script(async () => {
  process.env.ENGINE_REQUIRE_KERNELS = "1";
  // llguidance would add 2 MB, and only the `schema` workload uses it.
  const build = { ...DEFAULT_BUILD, llguidance: false, outfile: projectPath("build/bench/engine") };
  const engine = await member("engine", await buildExecutable(build));
  const [peer, runtime, source] = [await buildPeer(), await buildRuntime(build), await pristineSource()];
  // A run from the source takes the runtime that was staged last.
  await stageRuntimes([await buildRuntime(DEFAULT_BUILD)]);
  const theirs = await binariesIn(peer, (name) => `bin/${name}`);
  const ours = (
    await binariesIn(runtime, (name) => `${COMPUTING_LIBRARIES.test(name) ? "patched" : "pieces"}/${name}`)
  ).filter(({ bytes }) => !theirs.some((their) => their.bytes.equals(bytes)));

  // What two files have in common travels once, and run.sh joins the pieces again.
  const theirVulkan = await member(`bin/${VULKAN_LIBRARY}`, join(peer, VULKAN_LIBRARY));
  const ourVulkan = await member(`patched/${VULKAN_LIBRARY}`, join(runtime, VULKAN_LIBRARY));
  const shaders = { path: "pieces/shaders", bytes: commonMiddle(theirVulkan.bytes, ourVulkan.bytes) };
  // Compiling leaves Bun's own bytes as they are, but for its headers and its end.
  const bun = { path: "pieces/bun", bytes: (await readFile(process.execPath)).subarray(64 * 1024, -MiB / 4) };

  const often = ours.filter(({ path }) => /^lib(llama\.so|engine-)/.test(basename(path)));
  const cpuBackends = theirs.filter(({ path }) => path.includes("libggml-cpu"));
  const libraries = [...theirs, ...ours].filter((each) => !often.includes(each) && !cpuBackends.includes(each));
  const tokenizer = [
    await member("vocab.gguf", join(source, "models/ggml-vocab-qwen2.gguf")),
    await member("template.jinja", join(source, "models/templates/Qwen-Qwen3-0.6B.jinja")),
  ];
  // A compiled CUDA backend would not fit, so the host builds it.
  const ggml = await readFiles(join(source, "ggml"), CUDA_SOURCE);
  const cuda = [
    await member("source/CMakeLists.txt", projectPath("scripts/pack/cuda.cmake")),
    ...[...ggml].map(([name, bytes]) => ({ path: `source/ggml/${name}`, bytes })),
  ];
  const others = [...libraries, ...inPieces(theirVulkan, [shaders])];
  const lasting = [[bun], [shaders], cpuBackends, others, tokenizer, cuda];
  const changing = [
    ...often,
    ...inPieces(ourVulkan, [shaders]),
    ...inPieces(engine, [bun, ourVulkan, ...theirs, ...ours]),
    await member("run.sh", projectPath("scripts/pack/run.sh"), true),
  ];

  const outfile = userPath(values.outfile);
  console.error("Compressing, which takes a few minutes the first time");
  await writeArchive(outfile, { root: "engine-bench", lasting, changing, cache: buildCachePath("packed") });
  const megabytes = Bun.file(outfile).size / 1e6;
  const outcome = `${outfile} is ${megabytes.toFixed(1)} MB`;
  if (megabytes > LIMIT_MEGABYTES) throw new UserError(`${outcome}, over the limit of ${LIMIT_MEGABYTES} MB`);
  console.error(outcome);
});
