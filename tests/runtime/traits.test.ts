import { expect, test } from "bun:test";
import { appendFileSync, copyFileSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { checkOutPatched, readPatches } from "../../scripts/build/llama-source.ts";
import { MINGW_COMPILER } from "../../scripts/build/platform.ts";
import { run } from "../../scripts/build/shell.ts";
import { linkageOf } from "../../src/runtime/abi/linkage.ts";
import { findTraits } from "../../src/runtime/add/find-traits.ts";
import { embeddedRuntime } from "../../src/runtime/embedded.ts";
import { readRuntime } from "../../src/runtime/manifest.ts";
import { doubleRuntime, machineWith } from "../backend/double.ts";
import { scratchFolder } from "../support/scratch.ts";
import { listed, NO_COMPILER } from "./earlier.ts";

const builtIn = await embeddedRuntime();
const PATCHED = { attention: "paged", readsStamp: true, lazyTensors: true, stopsHead: true, asksNodes: true };

/** Puts a build in `tree`: the built-in libraries, each a byte longer, so that no hash gives them away. */
function buildIn(tree: string): string {
  const binaries = join(tree, "build/bin");
  mkdirSync(binaries, { recursive: true });
  for (const name of readdirSync(builtIn.folder).filter((each) => /^lib(ggml(?!-vulkan)|llama|mtmd)/.test(each))) {
    copyFileSync(join(builtIn.folder, name), join(binaries, name));
    appendFileSync(join(binaries, name), "\0");
  }
  return tree;
}

async function added(source: string) {
  const machine = await machineWith();
  const { stderr, code } = await machine.run(["runtime", "add", "mine", source], NO_COMPILER);
  expect(code, stderr).toBe(0);
  return listed(machine);
}

test("the built-in runtime has the traits of our patches, and keeps them when it is packed and added", async () => {
  expect(builtIn.traits).toMatchObject(PATCHED);
  const archive = join(scratchFolder(), "built-in.tar.gz");
  await (await machineWith()).run(["runtime", "pack", "built-in", archive]);
  expect((await added(archive)).traits).toEqual(builtIn.traits);
});

test("so has a build in a patched source tree, which also gets the part that selects our kernels", async () => {
  const tree = join(scratchFolder(), "llama.cpp");
  await checkOutPatched(tree, await readPatches());
  const { traits, capabilities } = await added(buildIn(tree));
  expect(traits).toMatchObject(PATCHED);
  expect(capabilities).toContain("kernels");
});

test("a patch that leaves no symbol does not count where the source lacks it", async () => {
  const tree = join(scratchFolder(), "llama.cpp");
  await checkOutPatched(tree, []);
  expect((await added(buildIn(tree))).traits).toMatchObject({ ...PATCHED, readsStamp: false, stopsHead: false });
});

test("a build without our patches has upstream's attention by rows, and only some HRX builds keep kernels", async () => {
  const [fork, amd] = [await doubleRuntime("hrx"), await doubleRuntime("amd-hrx")];
  expect((await readRuntime(fork)).traits).toMatchObject({ attention: "rows", asksNodes: false, keepsKernels: true });
  expect((await readRuntime(amd)).traits.keepsKernels).toBe(false);
});

test.each([
  ["GGML_W4A4_TENSORS", true],
  ["GGML_CUDA_FORCE_MMQ", false],
])("a ROCm backend that reads %s has W4A4: %p", async (variable, expected) => {
  const folder = scratchFolder();
  writeFileSync(join(folder, "libggml-hip.so.0"), `${"\0".repeat(2 ** 20 - 5)}${variable}\0`);
  expect((await findTraits(folder, { patches: [] })).hasW4a4).toBe(expected);
});

test("a library's symbols are those that nm lists, and a file that is cut short is no error", async () => {
  const path = join(builtIn.folder, "libengine-core.so");
  const namesBy = async (flag: string) =>
    (await run(["nm", "-D", "--format=just-symbols", "--without-symbol-versions", flag, path]))
      .trim()
      .split("\n")
      .sort();
  const { exports, imports, runPath } = linkageOf(builtIn.folder, "libengine-core.so");
  expect(exports.sort()).toEqual(await namesBy("--defined-only"));
  expect(imports.filter(Boolean).sort()).toEqual(await namesBy("--undefined-only"));
  expect(runPath).toContain("$ORIGIN");

  const folder = scratchFolder();
  writeFileSync(join(folder, "libcut.so"), readFileSync(path).subarray(0, 4096));
  expect(linkageOf(folder, "libcut.so").exports).toEqual([]);
});

test.skipIf(!MINGW_COMPILER)("a build for Windows is read by its exports too", async () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, "rows.cpp"), 'extern "C" __declspec(dllexport) void ggml_flash_attn_ext_rows() {}');
  await run([`${MINGW_COMPILER}`, "-shared", "rows.cpp", "-o", "ggml-base.dll"], folder);
  expect((await findTraits(folder, { patches: [] })).attention).toBe("rows");
});
