import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { link, mkdir, readdir, symlink } from "node:fs/promises";
import { join } from "node:path";
import hrx from "../../config/devices/hrx.json";
import rocm from "../../config/devices/rocm.json";
import { pristineSource } from "../../scripts/build/llama-source.ts";
import { buildRuntime } from "../../scripts/build/runtime.ts";
import { run } from "../../scripts/build/shell.ts";
import { DEFAULT_SETTINGS, type ModelSettings } from "../../src/common/inference/settings.ts";
import { ensureFolder } from "../../src/common/support/atomic.ts";
import { contentKey } from "../../src/common/support/hash.ts";
import { readFacts } from "../../src/models/facts.ts";
import { describeRuntime } from "../../src/runtime/describe.ts";
import { readRuntime } from "../../src/runtime/manifest.ts";
import { Trial } from "../../src/server/supervisor/trial.ts";
import { runEngine, scratchFolder, startServer, TEST_CACHE } from "../support/engine.ts";

const SOURCE = join(import.meta.dir, "double.cpp");

const DOUBLES = {
  hrx: { registry: "HRX", library: "libggml-hrx.so", profile: hrx, cache: "GGML_HRX_JIT_CACHE_DIR" },
  "amd-hrx": { registry: "HRX", library: "libggml-hrx.so", profile: hrx, cache: "" },
  rocm: { registry: "ROCm", library: "libggml-hip.so", profile: rocm, cache: "" },
};

export type Double = keyof typeof DOUBLES;
export type Variables = Record<string, string | undefined>;

/** A runtime's folder: the built-in libraries, with the test double of double.cpp in place of Vulkan. */
export async function doubleRuntime(double: Double): Promise<string> {
  const builtIn = await readRuntime(await buildRuntime({ vulkan: false }));
  const backend = await compileDouble(double, builtIn.folder);
  const key = contentKey(builtIn.manifest.hash, backend);
  return ensureFolder(join(TEST_CACHE, "doubles", `runtime-${key}`), async (staging) => {
    for (const { name } of builtIn.manifest.libraries) {
      await link(join(builtIn.folder, name), join(staging, name));
    }
    await link(backend, join(staging, DOUBLES[double].library));
    await describeRuntime(staging, { name: `${double}-double`, llamaVersion: "test", patches: [] });
  });
}

async function compileDouble(double: Double, libraries: string): Promise<string> {
  const { registry, library, cache } = DOUBLES[double];
  const source = await pristineSource();
  const key = contentKey(readFileSync(SOURCE), source, registry, cache);
  const folder = await ensureFolder(join(TEST_CACHE, "doubles", `backend-${key}`), (staging) =>
    run([
      ...[
        "c++",
        "-std=c++17",
        "-shared",
        "-fPIC",
        `-DREGISTRY="${registry}"`,
        `-DCACHE_VARIABLE="${cache}"`,
        SOURCE,
        "-o",
        join(staging, library),
      ],
      ...[`-I${source}/ggml/include`, `-I${source}/ggml/src`, `-L${libraries}`, "-lggml", "-lggml-base"],
    ]),
  );
  return join(folder, library);
}

/** A trial on a double. It goes round routing, which would keep the double from what it cannot do. */
export async function trialOn(
  double: Double,
  given: Partial<ModelSettings> & { path: string },
  rows: number,
  environment: Variables = {},
) {
  const runtime = await readRuntime(await doubleRuntime(double));
  // A load would otherwise turn on whatever the profile requires.
  const profile = { ...DOUBLES[double].profile, requires: undefined };
  const target = { runtime, profile, environment, reason: "a test" };
  const settings = { ...DEFAULT_SETTINGS, threads: 1, ...given };
  return Trial.open({ target, settings, model: await readFacts(given.path) }, rows);
}

export type Machine = Awaited<ReturnType<typeof machineWith>>;

/** A machine with no Vulkan driver, new data and cache folders, and these doubles as the runtimes `hrx-double` and so on. */
export async function machineWith(...doubles: Double[]) {
  const root = scratchFolder();
  const [data, cache, log] = [join(root, "data"), join(root, "cache"), join(root, "shapes.log")];
  await Promise.all([join(data, "runtimes"), cache].map((folder) => mkdir(folder, { recursive: true })));
  // Sharing the unpacked built-in runtime spares each machine the unpacking.
  await mkdir(join(TEST_CACHE, "runtimes"), { recursive: true });
  await symlink(join(TEST_CACHE, "runtimes"), join(cache, "runtimes"));
  for (const double of doubles) await symlink(await doubleRuntime(double), join(data, "runtimes", `${double}-double`));

  const env = {
    ENGINE_DATA_DIR: data,
    ENGINE_CACHE_DIR: cache,
    DOUBLE_LOG: log,
    VK_DRIVER_FILES: "/dev/null",
  };
  const command = (args: string[], more?: Variables) => runEngine(args, { env: { ...env, ...more } });
  return {
    env,
    run: command,
    async json(args: string[], more?: Variables) {
      const { stdout, stderr, code } = await command([...args, "--json"], more);
      if (!stdout) throw new Error(`engine ${args[0]} exited with ${code}: ${stderr}`);
      return { ...JSON.parse(stdout), code };
    },
    serve: (args: string[], more?: Variables) => startServer(args, { env: { ...env, ...more } }),
    /** Each shape that the backend has compiled, in order, as `TOKENS KV_LENGTH`. */
    compiled: () => (existsSync(log) ? readFileSync(log, "utf8").trim().split("\n") : []),
    kernelFolder: join(cache, "kernels", "hrx"),
    /** Writes a JSON file, and returns its path. */
    file(content: unknown): string {
      const path = join(scratchFolder(), "file.json");
      writeFileSync(path, JSON.stringify(content));
      return path;
    },
    runtimeNames: () => readdir(join(data, "runtimes")),
  };
}
