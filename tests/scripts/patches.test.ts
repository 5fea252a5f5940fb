import { expect, test } from "bun:test";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { backendsFromSource, buildLlama } from "../../scripts/build/llama.ts";
import { checkOutPatched, type Patch, readPatches } from "../../scripts/build/llama-source.ts";
import { unpackPinned } from "../../scripts/build/tarball.ts";
import { movePin } from "../../scripts/move-pin.ts";
import { contentKey, fileSha256 } from "../../src/support/hash.ts";
import pins from "../../third_party/llama.cpp.json";
import { runEngine, scratchFolder, TEST_CACHE } from "../support/engine.ts";

/** The library that a source file is compiled into. */
function libraryOf(file: string): RegExp {
  const backend = file.match(/^ggml\/src\/(ggml-\w+)\//)?.[1];
  const folders = { "src/": "llama", "common/": "llama-common", "tools/mtmd/": "mtmd", "ggml/": "ggml(-base)?" };
  const name = backend ? `${backend}.*` : Object.entries(folders).find(([folder]) => file.startsWith(folder))?.[1];
  return new RegExp(`^lib${name}\\.so$`);
}

async function stalePatch(): Promise<Patch> {
  const name = join(scratchFolder(), "stale.patch");
  await Bun.write(name, "--- a/src/llama.cpp\n+++ b/src/llama.cpp\n@@ -1 +1 @@\n-a line that is not there\n+another\n");
  return { name, sha256: await fileSha256(name), files: ["src/llama.cpp"] };
}

test("the executable lists the pin and every patch, and embeds the libraries built with them", async () => {
  const { pin, patches, libraries } = JSON.parse((await runEngine(["version", "--json"])).stdout);
  const expected = await readPatches();
  expect(pin).toEqual(pins);
  expect(patches).toEqual(expected.map(({ name, sha256 }) => ({ name, sha256 })));

  const [built, prebuilt] = [
    join(await buildLlama(), "lib"),
    await unpackPinned(pins.backends, "bins/linux-x64-vulkan"),
  ];
  const unpacked = join(TEST_CACHE, "runtimes", contentKey(JSON.stringify(libraries)));
  for (const file of expected.flatMap(({ files }) => files)) {
    const patched = libraries.filter(({ name }: { name: string }) => libraryOf(file).test(name));
    expect(patched).not.toBeEmpty();
    for (const { name } of patched) {
      const embedded = await fileSha256(join(unpacked, name));
      expect(embedded).toBe(await fileSha256(join(built, name)));
      if (existsSync(join(prebuilt, name))) expect(embedded).not.toBe(await fileSha256(join(prebuilt, name)));
    }
  }
});

test("a backend is built from source when a patch touches it, and only then", () => {
  const touching = (file: string) => backendsFromSource([{ name: "any.patch", sha256: "", files: [file] }], "");
  expect(touching("ggml/src/ggml-vulkan/vulkan-shaders/mul_mm.comp")).toEqual(["vulkan"]);
  expect(touching("ggml/src/ggml-cpu/ops.cpp")).toEqual(["cpu"]);
  expect(touching("src/llama-graph.cpp")).toEqual([]);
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
