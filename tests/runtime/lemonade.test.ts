// Real older builds of llama.cpp with no headers, installed as Lemonade installs its ROCm builds.
import { expect, test } from "bun:test";
import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { unpackPinned } from "../../scripts/build/tarball.ts";
import { lemonadeBuild } from "../../src/runtime/add/lemonade.ts";
import { machineWith } from "../backend/double.ts";
import { greedy } from "../backend/traffic.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { scratchFolder } from "../support/scratch.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { folderOf, NO_COMPILER } from "./earlier.ts";

const BUILDS = {
  // It has the layout of b10470, which Lemonade pins.
  10361: {
    package: "@node-llama-cpp/linux-x64@3.20.0",
    integrity: "sha512-zCSTd5m4MDrLWzgUvOvuGGzHm9DiEONZt+srgHYhV4Ppu/T5TL3kENj7lHY1cmQccKNgepABiyb9KcigjZbvSQ==",
  },
  8390: {
    package: "@node-llama-cpp/linux-x64@3.18.1",
    integrity: "sha512-tRmWcsyvAcqJHQHXHsaOkx6muGbcirA9nRdNgH6n7bjGUw4VuoBD3dChyNF3/Ktt7ohB9kz+XhhyZjbDHpXyMA==",
  },
};

/** Lemonade's cache with that build. The libraries get the names that upstream's CMake gives them. */
async function cacheWith(build: keyof typeof BUILDS) {
  const [from, cache] = [await unpackPinned(BUILDS[build], "bins/linux-x64"), scratchFolder()];
  const folder = join(cache, "bin/llamacpp/rocm-stable");
  mkdirSync(folder, { recursive: true });
  for (const name of readdirSync(from).filter((each) => /^lib(llama\.|ggml\.|ggml-base|ggml-cpu-x64)/.test(each))) {
    const bytes = await Bun.file(join(from, name)).bytes();
    const text = Buffer.from(bytes).toString("latin1");
    const renamed = text.replace(/(libllama|libggml)\.b\d+\.so/g, (old, stem) => `${stem}.so`.padEnd(old.length, "\0"));
    await Bun.write(join(folder, name.replace(/\.b\d+/, "")), Buffer.from(renamed, "latin1"));
  }
  symlinkSync("libllama.so", join(folder, `libllama.so.0.0.${build}`));
  return { cache, env: { ...NO_COMPILER, LEMONADE_CACHE_DIR: cache } };
}

test("the build that Lemonade pins is added with ROCm from its wheels, and replies as the built-in runtime does", async () => {
  const [machine, { cache, env }] = [await machineWith(), await cacheWith(10361)];
  const wheels = join(cache, "bin/therock-wheels/gfx1151-7.14.0");
  const [core, blas] = ["core", "libraries"].map((part) => join(wheels, `venv/site-packages/_rocm_sdk_${part}/lib`));
  const folders = [core, join(core, "llvm/lib"), blas];
  for (const each of folders) mkdirSync(each, { recursive: true });
  await Bun.write(join(wheels, "runtime_paths.txt"), `${core}\r\n${blas}\r\n${join(wheels, "gone")}\r\n`);

  const { code, stderr } = await machine.run(["runtime", "add", "rocm"], env);
  expect(code, stderr).toBe(0);
  const manifest = await Bun.file(join(folderOf(machine, "rocm"), "runtime.json")).json();
  expect(manifest).toMatchObject({ llamaVersion: "b10361", libraryPath: folders });

  const settings = ["-c", "2048", "--no-mmap", "--rope-freq-base", "500", "-ctk", "f32", "-ctv", "f32", "-fa", "off"];
  const stepsOn = async (runtime: string) => {
    await using server = await machine.serve(["-m", await syntheticModel("dense"), ...settings, "--runtime", runtime]);
    const reply = await greedy(server, "a b a b", 24, { dry_multiplier: 2, dry_allowed_length: 1 });
    return stepsOf(reply.completion_probabilities);
  };
  expectAgreement(await stepsOn("rocm"), await stepsOn("built-in"));
});

test("a build whose layout is unknown is refused by its version", async () => {
  const [machine, { env }] = [await machineWith(), await cacheWith(8390)];
  const { stderr } = await machine.run(["runtime", "add", "rocm"], env);
  expect(stderr).toMatch(/llama.cpp b8390 has no include.llama.h, and lays its parameters out differently.*--headers/);
  expect(await machine.runtimeNames()).toEqual([]);
});

test.each([
  ["rocm-stable", ["lib", "lib/llvm/lib"]],
  ["rocm-nightly", []],
])("%s takes the folders %j of ROCm's tarball", (build, folders) => {
  const cache = scratchFolder();
  const tarball = join(cache, "bin/therock/gfx1151-7.14.0");
  for (const each of [join(tarball, "lib/llvm/lib"), join(cache, "bin/llamacpp", build)])
    mkdirSync(each, { recursive: true });
  const { libraryPath } = lemonadeBuild("rocm", { LEMONADE_CACHE_DIR: cache });
  expect(libraryPath).toEqual(folders.map((each) => join(tarball, each)));
});
