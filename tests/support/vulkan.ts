import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { findShaderCompiler } from "../../scripts/build/shader-compiler.ts";
import { run } from "../../scripts/build/shell.ts";
import { ensureFolder } from "../../src/common/support/atomic.ts";
import { contentKey } from "../../src/common/support/hash.ts";
import { TEST_CACHE } from "./scratch.ts";

/** The manifest of Mesa's software driver, if it is installed. */
export const SOFTWARE_DRIVER = ["lvp_icd.x86_64.json", "lvp_icd.json"]
  .map((name) => `/usr/share/vulkan/icd.d/${name}`)
  .find(existsSync);

/** The manifest of quiet-driver.cpp, built on top of Mesa's driver. */
async function quietDriver(mesaManifest: string): Promise<string> {
  const source = join(import.meta.dir, "quiet-driver.cpp");
  const manifest = await Bun.file(mesaManifest).json();
  const mesa: string = manifest.ICD.library_path;
  const key = contentKey(readFileSync(source), JSON.stringify(manifest));
  const folder = await ensureFolder(join(TEST_CACHE, `quiet-driver-${key}`), async (staging) => {
    // Some distributions give the library's path, and others only its name.
    const linked = ["-Wl,--no-as-needed", mesa.includes("/") ? mesa : `-l:${mesa}`, "-ldl"];
    const library = join(staging, "driver.so");
    await run(["c++", "-shared", "-fPIC", `-DMESA_LIBRARY="${mesa}"`, source, "-o", library, ...linked]);
    const ICD = { ...manifest.ICD, library_path: "./driver.so" };
    await Bun.write(join(staging, "driver.json"), JSON.stringify({ ...manifest, ICD }));
  });
  return join(folder, "driver.json");
}

const DRIVER = SOFTWARE_DRIVER && (await quietDriver(SOFTWARE_DRIVER));

/** Variables that hide every Vulkan device from a process but the software device, and let it use that one. */
export const ON_SOFTWARE_DEVICE = {
  VK_DRIVER_FILES: DRIVER,
  VK_ICD_FILENAMES: DRIVER,
  GGML_VK_VISIBLE_DEVICES: "0",
  // Other tests have the other cores, so the device computes on its queue's thread and starts no more.
  LP_NUM_THREADS: "0",
  // Compiling shaders is most of a short test's work, so even a test with a new cache folder keeps them here.
  MESA_SHADER_CACHE_DIR: join(TEST_CACHE, "mesa"),
};

/** Whether the build has our kernels, and there is a software device to run them. */
export async function canRunKernels(): Promise<boolean> {
  return SOFTWARE_DRIVER !== undefined && (await findShaderCompiler().then(Boolean, () => false));
}
