import { rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ensureFolder } from "../../src/common/support/atomic.ts";
import { messageOf, UserError } from "../../src/common/support/errors.ts";
import { contentKey } from "../../src/common/support/hash.ts";
import { buildCachePath } from "./layout.ts";
import { run } from "./shell.ts";

/** A folder with `bin/glslc` and the Vulkan and SPIR-V headers. */
export interface ShaderCompiler {
  prefix: string;
  version: string;
}

const CONDA_PACKAGES = [
  "shaderc=2026.3",
  "libvulkan-headers=1.4.341",
  "libvulkan-loader=1.4.341",
  "spirv-headers=1.4.350",
];

const EXTENSIONS = ["GL_KHR_cooperative_matrix", "GL_NV_cooperative_matrix2", "GL_EXT_integer_dot_product"];

/** The newest extension that the prebuilt backend uses. With headers that lack it, ours would silently go without. */
const NEWEST_EXTENSION = "VK_EXT_shader_64bit_indexing";

/**
 * The system's shader compiler if it is recent, else conda-forge's. With neither, a `UserError` says what is missing.
 */
export async function findShaderCompiler(path = process.env.PATH): Promise<ShaderCompiler> {
  const [glslc, micromamba] = [Bun.which("glslc", { PATH: path }), Bun.which("micromamba", { PATH: path })];
  const system = glslc && dirname(dirname(glslc));
  const lack = system ? await lackOf(system) : "there is no glslc";
  if (system && !lack) return compilerIn(system);
  if (!micromamba) throw new UserError(`${lack}: install micromamba, or a Vulkan SDK of 2026 or later`);
  const prefix = await installFromConda(micromamba).catch((error) => {
    const cause = messageOf(error).trim().split("\n").at(-1);
    throw new UserError(`${lack}, and micromamba could not install shaderc from conda-forge (${cause})`);
  });
  return compilerIn(prefix);
}

async function compilerIn(prefix: string): Promise<ShaderCompiler> {
  return { prefix, version: await run([join(prefix, "bin/glslc"), "--version"]) };
}

async function lackOf(prefix: string): Promise<string | undefined> {
  const glslc = join(prefix, "bin/glslc");
  const shader = ["#version 450", ...EXTENSIONS.map((name) => `#extension ${name} : require`), "void main() {}"];
  const command = [glslc, "-fshader-stage=compute", "--target-env=vulkan1.3", "-o", "-", "-"];
  const probe = Bun.spawn(command, { stdio: [Buffer.from(shader.join("\n")), "ignore", "ignore"] });
  if ((await probe.exited) !== 0) return `${glslc} is too old for cooperative matrices`;

  const header = (name: string) => Bun.file(join(prefix, "include", name));
  for (const name of ["vulkan/vulkan.hpp", "spirv/unified1/spirv.hpp"]) {
    if (!(await header(name).exists())) return `${header(name).name} is missing`;
  }
  const recent = (await header("vulkan/vulkan_core.h").text()).includes(NEWEST_EXTENSION);
  return recent ? undefined : `the Vulkan headers in ${prefix} are too old for ${NEWEST_EXTENSION}`;
}

async function installFromConda(micromamba: string): Promise<string> {
  const folder = await ensureFolder(buildCachePath(`shaderc-${contentKey(...CONDA_PACKAGES)}`), async (staging) => {
    console.error("Fetching shaderc from conda-forge");
    const downloads = join(staging, "downloads");
    const folders = ["--root-prefix", downloads, "--prefix", join(staging, "prefix")];
    const channel = ["--override-channels", "--channel", "conda-forge"];
    await run([micromamba, "create", "--yes", "--quiet", ...folders, ...channel, ...CONDA_PACKAGES]);
    await rm(downloads, { recursive: true, force: true });
  });
  return join(folder, "prefix");
}
