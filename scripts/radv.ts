// Compiles shaders for Strix Halo with no AMD GPU. It reports on the hot loops of prompts, and fails if one of our default
// shaders spills: npm run radv -- [--root FOLDER] [--report-only]
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { UserError } from "../src/common/support/errors.ts";
import { userPath } from "../src/common/support/paths.ts";
import { projectPath } from "./build/layout.ts";
import { buildRuntime } from "./build/runtime.ts";
import { run, script } from "./build/shell.ts";
import { CASE_MARK } from "./radv/cases.ts";
import { compiledIn } from "./radv/listing.ts";

const { values } = parseArgs({
  options: { root: { type: "string", default: "/" }, "report-only": { type: "boolean" } },
});
const root = userPath(values.root);
const libraries = join(root, "usr/lib/x86_64-linux-gnu");

/** The driver's log of compiling a set of cases. Mesa's own C library loads it. */
async function compile(runtime: string, preloaded: string[], set: "reported" | "default"): Promise<string> {
  const loader = [join(libraries, "ld-linux-x86-64.so.2"), "--library-path", libraries];
  const program = [process.execPath, projectPath("scripts/radv/compile.ts"), runtime, set];
  const child = Bun.spawn([...loader, "--preload", preloaded.join(":"), ...program], {
    stderr: "pipe",
    env: {
      VK_DRIVER_FILES: join(root, "usr/share/vulkan/icd.d/radeon_icd.json"),
      AMDGPU_GPU_ID: "strix1",
      MESA_SHADER_CACHE_DISABLE: "true",
      // The statistics are printed for each shader whose name holds this.
      GGML_VK_PIPELINE_STATS: set === "reported" ? "_" : "engine_",
      ...(set === "reported" && { RADV_DEBUG: "asm,cs" }),
    },
  });
  const log = await child.stderr.text();
  if ((await child.exited) !== 0 || !log.includes("STRIX_HALO")) throw new UserError(`RADV did not compile:\n${log}`);
  return log;
}

function report(log: string): void {
  const rows = log
    .split(CASE_MARK)
    .slice(1)
    .flatMap((part) => {
      const hot = compiledIn(part).findLast(({ loop }) => loop);
      if (!hot) return [];
      const { name, loop, ...figures } = hot;
      return [[part.slice(0, part.indexOf("\n")), { ...figures, ...loop }] as const];
    });
  console.table(Object.fromEntries(rows));
}

function requireNoSpills(log: string): void {
  const shaders = new Map(compiledIn(log).map(({ name, spilled }) => [name, spilled]));
  const spilling = [...shaders].filter(([, spilled]) => spilled !== 0).map(([name]) => name);
  if (spilling.length > 0) throw new UserError(`these shaders spill: ${spilling.join(", ")}`);
  console.log(`None of ${shaders.size} default shaders spills`);
}

await script(async () => {
  process.env.ENGINE_REQUIRE_KERNELS = "1";
  const runtime = await buildRuntime({ vulkan: true });
  const folder = await mkdtemp(join(tmpdir(), "engine-radv-"));
  try {
    const [source, chip] = [projectPath("scripts/radv/strix-halo.cpp"), join(folder, "strix-halo.so")];
    await run(["c++", "-shared", "-fPIC", `-I${root}/usr/include/libdrm`, source, "-o", chip]);
    const preloaded = [chip, join(libraries, "libamdgpu_noop_drm_shim.so")];
    report(await compile(runtime, preloaded, "reported"));
    if (!values["report-only"]) requireNoSpills(await compile(runtime, preloaded, "default"));
  } finally {
    await rm(folder, { recursive: true });
  }
});
