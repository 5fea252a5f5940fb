import { expect, test } from "bun:test";
import { existsSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { buildCpu } from "../../scripts/build/cpu.ts";
import { buildLlama, llamaChanges } from "../../scripts/build/llama.ts";
import {
  backendChanges,
  CPU_SOURCE,
  checkOutPatched,
  type Patch,
  prebuiltFolder,
  readPatches,
} from "../../scripts/build/llama-source.ts";
import { buildVulkan, VULKAN_LIBRARY, vulkanChanges } from "../../scripts/build/vulkan.ts";
import { movePin } from "../../scripts/move-pin.ts";
import { contentKey, fileSha256 } from "../../src/common/support/hash.ts";
import pins from "../../third_party/llama.cpp.json";
import { runEngine, scratchFolder, TEST_CACHE } from "../support/engine.ts";

/** The library that a source file is compiled into. */
function libraryOf(file: string): RegExp {
  if (file.startsWith(CPU_SOURCE)) return /^libggml-cpu-zen4\.so$/;
  const backend = file.match(/^ggml\/src\/(ggml-\w+)\//)?.[1];
  const folders = { "src/": "llama", "common/": "llama-common", "tools/mtmd/": "mtmd", "ggml/": "ggml(-base)?" };
  const name = backend ? `${backend}.*` : Object.entries(folders).find(([folder]) => file.startsWith(folder))?.[1];
  return new RegExp(`^lib${name}\\.so$`);
}

async function patchOf(fileName: string, text: string): Promise<Patch> {
  const name = join(scratchFolder(), fileName);
  await Bun.write(name, text);
  return { name, sha256: await fileSha256(name), changes: [] };
}

const stalePatch = () =>
  patchOf(
    "stale.patch",
    "--- a/src/llama.cpp\n+++ b/src/llama.cpp\n@@ -1 +1 @@\n-a line that is not there\n+another\n",
  );

test("the executable lists the pin and every patch, and embeds the libraries built with them", async () => {
  const { pin, patches, libraries } = JSON.parse((await runEngine(["version", "--json"])).stdout);
  const expected = await readPatches();
  expect(pin).toEqual(pins);
  expect(patches).toEqual(expected.map(({ name, sha256 }) => ({ name, sha256 })));

  const [llama, vulkan, prebuilt] = [join(await buildLlama(), "lib"), await buildVulkan(), await prebuiltFolder()];
  const apart = [vulkan, await buildCpu()];
  const unpacked = join(TEST_CACHE, "runtimes", contentKey(JSON.stringify(libraries)));
  for (const { file } of expected.flatMap(({ changes }) => changes)) {
    const patched = libraries.filter(({ name }: { name: string }) => libraryOf(file).test(name));
    expect(patched).not.toBeEmpty();
    for (const { name } of patched) {
      const embedded = await fileSha256(join(unpacked, name));
      expect(embedded).toBe(await fileSha256(apart.find((path) => basename(path) === name) ?? join(llama, name)));
      // With no shader compiler, the prebuilt backend stands in.
      if (name === VULKAN_LIBRARY && vulkan.startsWith(prebuilt)) continue;
      if (existsSync(join(prebuilt, name))) expect(embedded).not.toBe(await fileSha256(join(prebuilt, name)));
    }
  }
});

test.each([
  ["src/llama-graph.cpp", { llama: 1, vulkan: 0, cpu: 0 }],
  ["ggml/src/ggml-cpu/ops.cpp", { llama: 0, vulkan: 0, cpu: 1 }],
  ["ggml/src/ggml-vulkan/ggml-vulkan.cpp", { llama: 0, vulkan: 1, cpu: 0 }],
  ["ggml/src/ggml-impl.h", { llama: 1, vulkan: 1, cpu: 1 }],
])("a change to %s rebuilds only the libraries that hold it", (file, expected) => {
  const changes = [{ file, diff: "" }];
  const [llama, vulkan] = [llamaChanges(changes).length, vulkanChanges(changes).length];
  expect({ llama, vulkan, cpu: backendChanges(CPU_SOURCE, changes).length }).toEqual(expected);
});

test("a patch to one of upstream's shaders is refused, since it would have no effect", () => {
  const changes = [{ file: "ggml/src/ggml-vulkan/vulkan-shaders/mul_mm.comp", diff: "" }];
  expect(() => vulkanChanges(changes)).toThrow("add a shader to kernels/vulkan");
});

test("a checkout follows its patches, and a patched file that stays the same keeps its time", async () => {
  const adding = (file: string) => patchOf("add.patch", `--- /dev/null\n+++ b/${file}\n@@ -0,0 +1 @@\n+a line\n`);
  const [folder, kept] = [join(scratchFolder(), "source"), await adding("kept.h")];
  await checkOutPatched(folder, [kept, await adding("old.h")]);
  const { mtimeMs } = statSync(join(folder, "kept.h"));
  await checkOutPatched(folder, [kept, await adding("new.h")]);
  expect(statSync(join(folder, "kept.h")).mtimeMs).toBe(mtimeMs);
  expect(["old.h", "new.h"].filter((name) => existsSync(join(folder, name)))).toEqual(["new.h"]);
});

test("a patch that does not apply stops the build", async () => {
  const checkout = checkOutPatched(join(scratchFolder(), "source"), [await stalePatch()]);
  await expect(checkout).rejects.toThrow(/stale\.patch does not apply/);
});

test("moving the pin writes both pins with their llama.cpp version", async () => {
  const file = join(scratchFolder(), "pins.json");
  await movePin(file, pins.source, pins.backends, await readPatches());
  expect(await Bun.file(file).json()).toEqual(pins);
});

test("the pin stays where it is when a patch no longer applies", async () => {
  const file = join(scratchFolder(), "pins.json");
  await expect(movePin(file, pins.source, pins.backends, [await stalePatch()])).rejects.toThrow("does not apply");
  expect(existsSync(file)).toBe(false);
});
