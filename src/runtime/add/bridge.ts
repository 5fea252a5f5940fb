// Gives an added runtime a bridge: the built-in one where that can be shown to fit, or one compiled for it.
import { copyFile, readdir } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { selfCommand } from "../../common/support/self.ts";
import { fileOf, libraryName, searchPath } from "../../common/system/libraries.ts";
import { adapt } from "../abi/adapt.ts";
import { readDeclarations } from "../abi/declarations.ts";
import { NEEDS_FILE, PORTABLE_PARTS } from "../abi/needs.ts";
import { embeddedRuntime } from "../embedded.ts";
import type { Adaptation, Runtime } from "../manifest.ts";
import { compileBridge, findCompiler } from "./compile.ts";
import type { ForeignBuild } from "./survey.ts";

/** What MinGW's code needs beside it. */
const COMPILERS_LIBRARIES = /^lib(stdc\+\+|gcc|winpthread).*\.dll$/;

/** Puts a bridge in `folder`, beside the build's libraries. `libraryPath` has the others that those need. */
export async function addBridge(
  build: ForeignBuild,
  folder: string,
  libraryPath: string[],
): Promise<Adaptation | undefined> {
  const builtIn = await embeddedRuntime();
  if (build.headers.core.length === 0) return void (await withoutHeaders(builtIn, folder, libraryPath));

  // Only a source tree lets a compiler make the parts that draft and see.
  const compiler = build.forWindows ? undefined : findCompiler();
  if (compiler && build.headers.optional.length > 0) return void (await compileBridge(compiler, build, folder));
  let adapted: ReturnType<typeof adapt>;
  try {
    adapted = adapt(await Bun.file(join(builtIn.folder, NEEDS_FILE)).json(), readDeclarations(build.headers.core));
  } catch (error) {
    if (compiler) return void (await compileBridge(compiler, build, folder));
    const way = "install g++, or run engine runtime pack on a machine that has it and add that archive here";
    throw new UserError(
      `the built-in bridge does not fit this llama.cpp (${messageOf(error)}), and there is no C++ compiler: ${way}`,
    );
  }
  await copyParts(builtIn, adapted.parts, folder);
  log.info("this runtime goes without vision and drafting with a model, which need its source tree and a compiler");
  return adapted.adaptation;
}

/** With nothing to read, its default parameters must be byte for byte the built-in llama.cpp's. */
async function withoutHeaders(builtIn: Runtime, folder: string, libraryPath: string[]): Promise<void> {
  await copyParts(builtIn, [...PORTABLE_PARTS, "layout"], folder);
  const [ours, theirs] = await Promise.all([layoutOf(builtIn.folder, []), layoutOf(folder, libraryPath)]);
  if (theirs && theirs === ours) return;
  const problem = theirs ? "lays its parameters out differently from" : "does not load, or lacks functions of";
  const way = "give --headers the source of its version, or run its llama-server as an outside server";
  throw new UserError(
    `that llama.cpp has no include/llama.h, and ${problem} llama.cpp ${builtIn.manifest.llamaVersion}: ${way}`,
  );
}

async function copyParts(builtIn: Runtime, parts: string[], folder: string): Promise<void> {
  for (const { name } of builtIn.manifest.libraries) {
    const wanted = COMPILERS_LIBRARIES.test(name) || parts.some((part) => libraryName(name) === `engine-${part}`);
    if (wanted) await copyFile(join(builtIn.folder, name), join(folder, name));
  }
  // They ask for these without a version. The loader knows a second copy by the name inside it, and maps only one.
  const present = await readdir(folder);
  for (const library of ["libllama.so", "libggml.so", "libggml-base.so"].map(fileOf)) {
    const versioned = present.find((name) => libraryName(name) === libraryName(library));
    if (versioned && !present.includes(library)) await copyFile(join(folder, versioned), join(folder, library));
  }
}

// In a process of its own, which can hold one runtime only, and may crash.
function layoutOf(runtime: string, libraryPath: string[]): Promise<string> {
  const env = { ...process.env, ...searchPath([runtime, ...libraryPath]) };
  return Bun.spawn(selfCommand("__layout", runtime), { env, stderr: "ignore", windowsHide: true }).stdout.text();
}
