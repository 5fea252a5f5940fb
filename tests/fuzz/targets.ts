import assert from "node:assert/strict";
import { rmSync, statSync, truncateSync } from "node:fs";
import { basename, join } from "node:path";
import gates from "../../config/gates.json";
import policy from "../../config/route-policy.json";
import { Flags } from "../../src/cli/flags/flag.ts";
import { MANY } from "../../src/cli/flags/server-flags.ts";
import { offersOf } from "../../src/cli/serve/offers.ts";
import { readShapesFile } from "../../src/cli/warm/shapes-file.ts";
import { Metrics } from "../../src/common/inference/metrics.ts";
import { GiB } from "../../src/common/support/units.ts";
import { factsOf } from "../../src/models/facts.ts";
import { typed } from "../../src/models/gguf/metadata.ts";
import { readGguf } from "../../src/models/gguf/read.ts";
import { writeGguf } from "../../src/models/gguf/write.ts";
import { isHadamardRotated } from "../../src/models/hadamard/stamp.ts";
import { Checkpoint } from "../../src/models/import/checkpoint.ts";
import { prepareConversion } from "../../src/models/import/convert.ts";
import { taskOf } from "../../src/models/task.ts";
import { readStoredRuntime } from "../../src/runtime/manifest.ts";
import { readPolicy } from "../../src/server/routing/policy.ts";
import { PROFILES } from "../../src/server/routing/profiles.ts";
import { readRegistry, recordCheck, recordGates } from "../../src/server/routing/registry.ts";
import { readCriteria } from "../../src/tools/gates/criteria.ts";
import { DiskTier } from "../../src/worker/cache/disk.ts";
import { WeightFile } from "../../src/worker/cache/weight-file.ts";
import { Manifest } from "../../src/worker/warmup/manifest.ts";
import { type Generated, generateCheckpoint } from "../models/import/checkpoints.ts";

/** Writes sound files into `folder`, and gives what reads them as the engine does. That throws on a wrong result. */
type Target = (folder: string) => Promise<(damaged: string) => unknown>;

export const TARGETS: Record<string, Target> = {
  "GGUF file": (folder) => gguf(folder),
  // In a file of a real model's length, a wrong count is no longer stopped by the end of the file.
  "GGUF file of 8 GiB": (folder) => gguf(folder, 8 * GiB),
  "sharded Qwen3 checkpoint": (folder) => checkpoint(folder, "qwen3"),
  "Llama 3 checkpoint": (folder) => checkpoint(folder, "llama3"),
  "SentencePiece checkpoint": (folder) => checkpoint(folder, "llama2"),

  async "config file"(folder) {
    const path = await save(folder, "config.json", {
      version: 1,
      flags: "-c 8192 --chat-template-kwargs '{\"a\": 1}'",
      idle_seconds: 60,
      models: {
        coder: { path: "~/coder.gguf", flags: ["-np", 2, "--temp", 0.5], aliases: ["code"], pinned: true },
        small: { hf: "owner/name:Q8_0", idle_seconds: 5 },
      },
    });
    return () => offersOf(new Flags(new Map([[MANY.config, { texts: [path] }]])), new Metrics());
  },

  async "llama-swap config"(folder) {
    const path = join(folder, "config.yaml");
    const macro = (name: string) => `\${${name}}`;
    const model = `{ cmd: "llama-server --port ${macro("PORT")} ${macro("more")}", ttl: 5, filters: { setParams: { a.b: 1 } } }`;
    await Bun.write(
      path,
      `macros: { more: "-m a.gguf" }\nmodels:\n  a: &a ${model}\n  b: *a\ngroups: { g: { members: [a] } }\n`,
    );
    return () => offersOf(new Flags(new Map([[MANY.config, { texts: [path] }]])), new Metrics());
  },

  async "policy, criteria or shapes file"(folder) {
    const shapes = { version: 1, shapes: [{ tokens: 512, sequences: 2, depth: 4096, draft: false }] };
    const readers = {
      [await save(folder, "policy.json", policy)]: (path: string) => readPolicy(path, PROFILES),
      [await save(folder, "gates.json", gates)]: readCriteria,
      [await save(folder, "shapes.json", shapes)]: readShapesFile,
    };
    return (path) => readers[path](path);
  },

  async "registry or runtime.json"(folder) {
    const place = { device: "cpu", runtime: "stock", runtimeHash: "0" };
    await recordCheck({ ...place, architecture: "llama", result: "checked", model: "m.gguf" });
    await recordGates({ candidate: place, baseline: place, passed: true });
    const libraries = [{ name: "libllama.so", sha256: "0" }];
    const runtime = { name: "mine", bridgeAbi: 1, llamaVersion: "1", hash: "0", capabilities: ["core"] };
    await save(folder, "runtime.json", { format: 1, ...runtime, patches: [], libraries });
    return (path) => (basename(path) === "runtime.json" ? readStoredRuntime(folder) : readRegistry());
  },

  async "file of the cache"(folder) {
    process.env.ENGINE_CACHE_DIR = folder;
    const state = Uint8Array.from({ length: 4096 }, (_, index) => index);
    const options = { root: folder, namespace: Promise.resolve("model"), limit: GiB, about: {} };
    const openDisk = () => new DiskTier({ ...options, requireCurrent() {}, onFailure: assert.fail });
    const openManifest = () => Manifest.open("key", {}, () => 0);
    const weights = () => new WeightFile(import.meta.path, folder);

    const disk = openDisk();
    disk.write("128-block", state, Date.now());
    const manifest = await openManifest();
    manifest.stepCosts = [[1, 2]];
    manifest.add("warm", "shape");
    await Promise.all([disk.settled(), manifest.saved(), weights().digest()]);
    return async () => {
      const reopened = openDisk();
      await reopened.settled();
      assert(Buffer.from(reopened.read("128-block") ?? state).equals(state), "a damaged block was served");
      await reopened.settled();
      assert(((await openManifest()).stepCosts ?? []).flat().every(Number.isFinite), "a step cost is no number");
      assert.equal(typeof (await weights().digest()), "string");
    };
  },
};

async function save(folder: string, name: string, value: unknown): Promise<string> {
  await Bun.write(join(folder, name), JSON.stringify(value, null, 2));
  return join(folder, name);
}

async function gguf(folder: string, length?: number) {
  const metadata = {
    "general.architecture": typed.string("llama"),
    "general.alignment": typed.u32(32),
    "general.sampling.temp": typed.f32(0.6),
    "split.count": typed.u32(1),
    "onebit.hadamard_q4_0": typed.u32(32),
    "llama.block_count": typed.u32(1),
    "tokenizer.ggml.tokens": typed.array("string", ["a", "b"]),
    "llama.attention.sliding_window_pattern": typed.array("bool", [true, false]),
  };
  const tensors = [
    { name: "output.weight", type: "F32", shape: [2, 2], chunks: () => [new Float32Array(4)] },
    { name: "blk.0.attn_q.weight", type: "Q4_0", shape: [32], chunks: () => [new Uint8Array(18)] },
  ] as const;
  await writeGguf(join(folder, "model.gguf"), Object.entries(metadata), tensors);
  return async (path: string) => {
    if (length) truncateSync(path, length);
    const file = await readGguf(path);
    for (const { offset, bytes } of file.tensors) {
      assert(Number.isInteger(offset) && Number.isInteger(bytes), "a tensor's place is no whole number");
      assert(offset >= 0 && bytes >= 0 && offset + bytes <= statSync(path).size, "a tensor lies outside its file");
    }
    return [factsOf(file), taskOf(file), isHadamardRotated(file)];
  };
}

async function checkpoint(folder: string, name: Generated) {
  const source = new Checkpoint(await generateCheckpoint(name, folder, 300), name);
  if (name === "qwen3") {
    await save(source.folder, "modules.json", [{ type: "sentence_transformers.models.Pooling", path: "1_Pooling" }]);
    await save(source.folder, "1_Pooling/config.json", { pooling_mode: "lasttoken" });
  }
  const output = join(folder, "converted.gguf");
  return async () => {
    await (await prepareConversion(source)).writeModel(output, "F16");
    await readGguf(output).catch((error) => assert.fail(`the conversion cannot be read: ${error}`));
    rmSync(output);
  };
}
