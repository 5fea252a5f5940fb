import { expect, test } from "bun:test";
import { chmod } from "node:fs/promises";
import { join } from "node:path";
import { projectPath } from "../../scripts/build/layout.ts";
import { prebuiltFolder } from "../../scripts/build/llama-source.ts";
import { findShaderCompiler } from "../../scripts/build/shader-compiler.ts";
import { cachePath } from "../../src/common/support/paths.ts";
import { runEngine, scratchFolder } from "../support/engine.ts";

const HEADERS = {
  "include/vulkan/vulkan.hpp": "",
  "include/vulkan/vulkan_core.h": "#define VK_EXT_shader_64bit_indexing 1",
  "include/spirv/unified1/spirv.hpp": "",
};

/** A test double of a system's prefix, whose programs are lines of shell. Returns its `bin`. */
async function system(programs: Record<string, string>, headers: Record<string, string> = {}): Promise<string> {
  const prefix = scratchFolder();
  for (const [path, text] of Object.entries(headers)) await Bun.write(join(prefix, path), text);
  for (const [name, line] of Object.entries(programs)) {
    await Bun.write(join(prefix, "bin", name), `#!/bin/sh\n${line}\n`);
    await chmod(join(prefix, "bin", name), 0o755);
  }
  return join(prefix, "bin");
}

function buildVulkanWith(env: Record<string, string>) {
  const code = `console.log(await require("${projectPath("scripts/build/vulkan.ts")}").buildVulkan())`;
  const all = { ENGINE_CACHE_DIR: cachePath(), ENGINE_REQUIRE_KERNELS: "", ...env };
  return runEngine(["--eval", code], { executable: process.execPath, env: all });
}

test("a recent compiler of the system is taken before conda-forge's", async () => {
  const bin = await system({ glslc: "echo 2026", micromamba: "exit 1" }, HEADERS);
  expect(await findShaderCompiler(bin)).toEqual({ prefix: join(bin, ".."), version: "2026\n" });
});

test.each([
  ["too old for cooperative matrices", "exit 1", HEADERS],
  ["vulkan.hpp is missing", "exit 0", {}],
  ["too old for VK_EXT_shader_64bit_indexing", "exit 0", { ...HEADERS, "include/vulkan/vulkan_core.h": "" }],
])("a system's compiler is passed over: %s", async (lack, glslc, headers) => {
  await expect(findShaderCompiler(await system({ glslc }, headers))).rejects.toThrow(lack);
});

test("with no compiler the prebuilt backend stands in, and one line says what is missing", async () => {
  const prebuilt = join(await prebuiltFolder(), "libggml-vulkan.so");
  expect(await buildVulkanWith({ PATH: await system({}) })).toEqual({
    stdout: `${prebuilt}\n`,
    stderr: expect.stringMatching(/^Building without .* there is no glslc: install micromamba.*\n$/),
    code: 0,
  });
});

test("a build that must have the kernels fails instead, with micromamba's complaint", async () => {
  const PATH = await system({ micromamba: "echo no network >&2; exit 1" });
  const env = { PATH, ENGINE_CACHE_DIR: scratchFolder(), ENGINE_REQUIRE_KERNELS: "1" };
  const { stderr, code } = await buildVulkanWith(env);
  expect(stderr).toContain("could not install shaderc from conda-forge (no network)");
  expect(code).toBe(1);
});
