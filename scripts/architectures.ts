// Runs `engine check` on a generated model of each architecture that llama.cpp's own tests can make, and prints those
// that fail: npm run architectures -- [--only PATTERN] [--device DEVICE]
import { mkdtemp, readdir, rm } from "node:fs/promises";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import PQueue from "p-queue";
import { ensureFolder } from "../src/common/support/atomic.ts";
import { contentKey } from "../src/common/support/hash.ts";
import { writeSynthetic } from "../src/models/synthetic/write.ts";
import type { CheckReport } from "../src/tools/check/check.ts";
import { buildExecutable } from "./build/executable.ts";
import { buildCachePath } from "./build/layout.ts";
import { buildLlama } from "./build/llama.ts";
import { checkOutPatched, readPatches } from "./build/llama-source.ts";
import { run, script } from "./build/shell.ts";

/** That generator does not know their settings. */
const OUR_OWN = ["zaya", "zamba2"] as const;

const { values } = parseArgs({
  options: { only: { type: "string", default: ".*" }, device: { type: "string", default: "cpu" } },
});

/** llama.cpp's generator, on the built-in libraries. It finds its CPU backend in the current folder. */
async function generate(folder: string): Promise<void> {
  const libraries = join(await buildLlama(), "lib");
  const built = await ensureFolder(buildCachePath(`generator-${contentKey(libraries)}`), async (staging) => {
    const source = join(staging, "source");
    await checkOutPatched(source, await readPatches());
    await run([
      ...["c++", "-std=c++17", "-O1", join(source, "tests/test-llama-archs.cpp"), "-o", join(staging, "generate")],
      ...["include", "ggml/include", "common", "vendor", "src"].map((each) => `-I${join(source, each)}`),
      ...[`-L${libraries}`, `-Wl,-rpath,${libraries}`, "-lllama-common", "-lllama", "-lggml", "-lggml-base"],
    ]);
    await rm(source, { recursive: true });
  });
  const theirs = `^(?!(${OUR_OWN.join("|")})$)(${values.only})$`;
  await run([join(built, "generate"), "--arch", theirs, "--seed", "1", "--out", folder], libraries);
  for (const shape of OUR_OWN.filter((each) => each.match(`^(${values.only})$`))) {
    await writeSynthetic(join(folder, `${shape}-ours.gguf`), shape);
  }
}

/** Why a model fails, if it does. */
async function check(engine: string, model: string, data: string): Promise<string | undefined> {
  const command = [engine, "check", "-m", model, "--device", values.device, "-t", "1", "--json"];
  const child = Bun.spawn(command, { env: { ...process.env, ENGINE_DATA_DIR: data }, stderr: "pipe" });
  const [output, log] = await Promise.all([child.stdout.text(), child.stderr.text()]);
  if (!output) return log.trim().split("\n").at(-1);
  const { fault, comparisons, serve }: CheckReport = JSON.parse(output);
  const [comparison, step] = [comparisons.find(({ passed }) => !passed), serve.find(({ passed }) => !passed)];
  return fault ?? (comparison && JSON.stringify(comparison)) ?? (step && `${step.name}: ${step.why}`);
}

await script(async () => {
  const engine = await buildExecutable();
  const folder = await mkdtemp(join(tmpdir(), "engine-architectures-"));
  try {
    await generate(folder);
    const models = (await readdir(folder)).sort();
    const queue = new PQueue({ concurrency: values.device === "cpu" ? availableParallelism() : 1 });
    const faults = await queue.addAll(
      models.map((name) => async () => {
        const fault = await check(engine, join(folder, name), join(folder, `${name}.data`));
        if (fault) console.log(`${name}: ${fault}`);
        return fault;
      }),
    );
    const architectures = new Set(models.map((name) => name.replace(/-\w+\.gguf$/, "")));
    const passed = faults.filter((fault) => !fault).length;
    console.log(`${passed} of ${models.length} models pass, of ${architectures.size} architectures`);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
});
