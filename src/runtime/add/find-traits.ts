// Finds what a runtime can do. This runs once, when the runtime is built, added or migrated.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import hrx from "../../../config/devices/hrx.json";
import rocm from "../../../config/devices/rocm.json";
import { fileSha256 } from "../../common/support/hash.ts";
import { readDeclarations } from "../abi/declarations.ts";
import { hasExport, libraryFile } from "../abi/linkage.ts";
import { libraryIn, type Runtime, type RuntimeManifest } from "../manifest.ts";
import type { RuntimeTraits } from "../traits.ts";
import { openHeaders } from "./headers.ts";

/** A patch changes one library. It shows in a symbol that the library exports, or else in a line of the source. */
type Sign = { library: string } & ({ kind: "symbol"; prefix: string } | { kind: "source"; file: string; line: string });

/** Those of our patches that give a trait, by their names in `third_party/patches` without the numbers. */
export const PATCH_SIGNS = {
  "hadamard-q4_0-stamp": {
    library: "libllama.so",
    kind: "source",
    file: "src/llama-model.cpp",
    line: "const bool stamped = gguf_kv.count(H32_STAMP) > 0;",
  },
  "paged-attention": { library: "libllama.so", kind: "symbol", prefix: "_ZN6engine6attendE" },
  "rpc-supports-op": { library: "libggml-rpc.so", kind: "symbol", prefix: "_ZN10rpc_server11supports_opE" },
  "mtp-draft-length": {
    library: "libllama-common.so",
    kind: "source",
    file: "common/speculative.cpp",
    line: "if (params.n_max <= (int) result.size() || (dp.n_max > 0 && dp.n_max <= (int) result.size())) {",
  },
} satisfies Record<string, Sign>;

type Patches = RuntimeManifest["patches"];

export function hasPatch(patches: Patches, patch: keyof typeof PATCH_SIGNS): boolean {
  return patches.some(({ name }) => name.endsWith(`-${patch}.patch`));
}

/** Which of those patches the libraries in `folder` have. `source` is the tree that they were built from, if known. */
export async function findPatches(folder: string, source: string | undefined, builtIn: Runtime): Promise<Patches> {
  async function shows(sign: Sign): Promise<boolean> {
    const path = libraryFile(folder, sign.library);
    if (!path) return false;
    const ours = builtIn.manifest.libraries.find(({ name }) => name === libraryIn(builtIn, sign.library));
    if ((await fileSha256(path)) === ours?.sha256) return true;
    if (sign.kind === "symbol") return hasExport(folder, sign.library, sign.prefix);
    const file = source && join(source, sign.file);
    return !!file && existsSync(file) && readFileSync(file, "utf8").includes(sign.line);
  }
  const found: Patches = [];
  for (const [patch, sign] of Object.entries(PATCH_SIGNS)) {
    if (await shows(sign)) found.push(...builtIn.manifest.patches.filter(({ name }) => name.includes(patch)));
  }
  return found;
}

export async function findTraits(
  folder: string,
  { patches, adaptation }: Pick<RuntimeManifest, "patches" | "adaptation">,
): Promise<RuntimeTraits> {
  const hasRows = hasExport(folder, "libggml-base.so", "ggml_flash_attn_ext_rows");
  await using headers = await openHeaders(folder);
  return {
    attention: hasPatch(patches, "paged-attention") ? "paged" : hasRows ? "rows" : "pool",
    readsStamp: hasPatch(patches, "hadamard-q4_0-stamp"),
    // With neither headers nor an adaptation, its parameters are the built-in llama.cpp's, which have the mode.
    lazyTensors: headers ? readDeclarations(headers.core).texts.has("LLAMA_LAZY_MODE_ON") : !adaptation,
    stopsHead: hasPatch(patches, "mtp-draft-length"),
    asksNodes: hasPatch(patches, "rpc-supports-op"),
    keepsKernels: (await readsVariable(folder, hrx.library, Object.keys(hrx.shapes.caches))) ?? true,
    hasW4a4: (await readsVariable(folder, rocm.library, ["GGML_W4A4_TENSORS"])) ?? false,
  };
}

/**
 * Whether a backend holds the name of one of these environment variables, or nothing if there is no such backend. The
 * forks have no symbol or header for these features, and trying them needs the GPU, which `add` does not.
 */
async function readsVariable(folder: string, library: string, variables: string[]): Promise<boolean | undefined> {
  const path = libraryFile(folder, library);
  if (!path) return undefined;
  // ROCm's backend can hold a gigabyte, so it is read in pieces that overlap by more than a name.
  let tail = Buffer.alloc(0);
  for await (const piece of Bun.file(path).stream()) {
    const bytes = Buffer.concat([tail, piece]);
    if (variables.some((name) => bytes.includes(name))) return true;
    tail = bytes.subarray(-256);
  }
  return false;
}
