import { existsSync } from "node:fs";
import { findShaderCompiler } from "../../scripts/build/shader-compiler.ts";

/** Mesa's software device, if it is installed. */
export const SOFTWARE_DRIVER = ["lvp_icd.x86_64.json", "lvp_icd.json"]
  .map((name) => `/usr/share/vulkan/icd.d/${name}`)
  .find(existsSync);

/** Variables that leave a process that device alone, and ask for it. */
export const ON_SOFTWARE_DEVICE = {
  VK_DRIVER_FILES: SOFTWARE_DRIVER,
  VK_ICD_FILENAMES: SOFTWARE_DRIVER,
  GGML_VK_VISIBLE_DEVICES: "0",
};

/** Whether the build has our kernels, and there is a software device to run them. */
export async function canRunKernels(): Promise<boolean> {
  return SOFTWARE_DRIVER !== undefined && (await findShaderCompiler().then(Boolean, () => false));
}
