// Compiles our shaders for Strix Halo with no AMD GPU, and fails if one spills: npm run radv -- [--root FOLDER]
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { UserError } from "../src/common/support/errors.ts";
import { userPath } from "../src/common/support/paths.ts";
import { projectPath } from "./build/layout.ts";
import { buildRuntime } from "./build/runtime.ts";
import { run, script } from "./build/shell.ts";

const { values } = parseArgs({ options: { root: { type: "string", default: "/" } } });
const root = userPath(values.root);
const libraries = join(root, "usr/lib/x86_64-linux-gnu");

/** The driver's log of compiling every shader for subgroups of `lanes`. Mesa's own C library loads it. */
async function compile(runtime: string, preloaded: string[], lanes: number): Promise<string> {
  const loader = [join(libraries, "ld-linux-x86-64.so.2"), "--library-path", libraries];
  const program = [process.execPath, projectPath("scripts/radv/compile.ts"), runtime];
  const child = Bun.spawn([...loader, "--preload", preloaded.join(":"), ...program], {
    stderr: "pipe",
    env: {
      VK_DRIVER_FILES: join(root, "usr/share/vulkan/icd.d/radeon_icd.json"),
      AMDGPU_GPU_ID: "strix1",
      MESA_SHADER_CACHE_DISABLE: "true",
      GGML_VK_PIPELINE_STATS: "engine_",
      ENGINE_KERNEL_LANES: `${lanes}`,
    },
  });
  const log = await child.stderr.text();
  if ((await child.exited) !== 0 || !log.includes("STRIX_HALO")) throw new UserError(`RADV did not compile:\n${log}`);
  return log;
}

function statisticsIn(log: string) {
  const reports = log.split("pipeline stats for ").slice(1);
  const rows = reports.map((report) => {
    const figure = (name: string) => Number(report.match(`:   ${name}: (\\d+)`)?.[1]);
    const spilled = figure("Spilled SGPRs") + figure("Spilled VGPRs") + figure("Scratch size");
    const row = { registers: figure("VGPRs"), subgroupsPerSimd: figure("Subgroups per SIMD"), spilled };
    return [report.slice(0, report.indexOf(":")), row] as const;
  });
  return Object.fromEntries(rows);
}

await script(async () => {
  process.env.ENGINE_REQUIRE_KERNELS = "1";
  const runtime = await buildRuntime({ vulkan: true });
  const folder = await mkdtemp(join(tmpdir(), "engine-radv-"));
  try {
    const [source, chip] = [projectPath("scripts/radv/strix-halo.cpp"), join(folder, "strix-halo.so")];
    await run(["c++", "-shared", "-fPIC", `-I${root}/usr/include/libdrm`, source, "-o", chip]);
    const preloaded = [chip, join(libraries, "libamdgpu_noop_drm_shim.so")];
    const logs = await Promise.all([32, 64].map((lanes) => compile(runtime, preloaded, lanes)));
    const shaders = statisticsIn(logs.join(""));
    console.table(shaders);
    const spilling = Object.entries(shaders).filter(([, { spilled }]) => spilled !== 0);
    if (spilling.length > 0) throw new UserError(`these shaders spill: ${spilling.map(([name]) => name).join(", ")}`);
    console.log(`None of ${Object.keys(shaders).length} shaders spills`);
  } finally {
    await rm(folder, { recursive: true });
  }
});
