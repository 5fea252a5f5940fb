import { expect, test } from "bun:test";
import { join } from "node:path";
import { DEFAULT_SETTINGS, type ModelSettings } from "../../../src/common/inference/settings.ts";
import { readFacts } from "../../../src/models/facts.ts";
import { readGguf } from "../../../src/models/gguf/read.ts";
import { importCheckpoint } from "../../../src/models/import/import.ts";
import { chooseTargets } from "../../../src/server/routing/targets.ts";
import { Trial } from "../../../src/server/supervisor/trial.ts";
import { startServer } from "../../support/engine.ts";
import { scratchFolder } from "../../support/scratch.ts";
import { canRunKernels, ON_SOFTWARE_DEVICE } from "../../support/vulkan.ts";
import { imported, type Reference, readReference, writeCheckpoint } from "./checkpoint.ts";

/** How far a logit may be from the reference's. The logits' deviation is about 1. */
const TOLERANCES = {
  zaya: 1e-3,
  "zaya-sliding": 1e-3,
  "zamba2-adapters": 1e-3,
  "zamba2-two-blocks": 1e-3,
  "zamba2-groups": 1e-3,
  qwen35: 1e-3,
  "qwen35-moe": 1e-3,
  mistral: 1e-3,
  ministral3: 1e-3,
  phi3: 1e-3,
  smollm3: 1e-3,
  // ggml looks Gemma's GELU up in a table of half floats.
  gemma3: 0.01,
  "gemma4-shared": 0.01,
  "gemma4-moe": 0.01,
  "gemma4-unified": 0.01,
  // llama.cpp rounds YaRN's range, and multiplies MXFP4 with 8-bit activations.
  "gpt-oss": 0.01,
  "gpt-oss-mxfp4": 0.1,
};

/** Each batch gives the number of tokens that it takes from each sequence. */
const SCHEDULES = {
  "a prompt": [[20]],
  "token by token": Array(20).fill([1]),
  "two sequences in one batch": [
    [9, 4],
    [1, 1],
    [3, 3],
    [7, 12],
  ],
};

async function largestError(trial: Trial, { runs, columns }: Reference, batches: number[][]): Promise<number> {
  const logits: number[][] = [[], []];
  for (const lengths of batches) {
    const chunks = lengths.map((rows, slot) => {
      const position = logits[slot].length / columns.length;
      return { slot, position, rows, tokens: runs[slot].tokens.slice(position, position + rows) };
    });
    for (const [slot, rows] of (await trial.compute(chunks)).entries()) {
      const width = rows.length / lengths[slot];
      for (let at = 0; at < rows.length; at += width) logits[slot].push(...columns.map((token) => rows[at + token]));
    }
  }
  expect(logits[0]).toHaveLength(runs[0].logits.length);
  return Math.max(...logits.flatMap((all, slot) => all.map((logit, at) => Math.abs(logit - runs[slot].logits[at]))));
}

/** Flash attention would round keys and values to half floats. */
const EXACT = { device: "cpu", flashAttention: "off", cacheTypeK: "f32", cacheTypeV: "f32" } as const;

async function expectWithin(tolerance: number, name: string, more: Partial<ModelSettings>, variables = {}) {
  const reference = await readReference(name);
  const path = await imported(reference);
  const small = { path, contextSize: 512, parallel: 2, threads: 1, draft: { kind: "none" } } as const;
  const settings = { ...DEFAULT_SETTINGS, ...small, ...more };
  const [chosen] = await chooseTargets(settings);
  const target = { ...chosen, environment: { ...chosen.environment, ...variables } };
  await using trial = await Trial.open({ target, settings, model: await readFacts(path) }, 32);
  for (const [schedule, batches] of Object.entries(SCHEDULES)) {
    expect(await largestError(trial, reference, batches), schedule).toBeLessThan(tolerance);
  }
}

test.each(Object.entries(TOLERANCES))("%s has the logits of transformers", (name, tolerance) =>
  expectWithin(tolerance, name, EXACT),
);

const OUR_OWN = ["zaya", "zaya-sliding", "zamba2-adapters", "zamba2-two-blocks"];

test.each(OUR_OWN)("%s is near them with a cache of half floats", (name) =>
  expectWithin(0.05, name, { device: "cpu" }),
);

test.skipIf(!(await canRunKernels())).each(OUR_OWN)("%s is near them on Vulkan", (name) =>
  expectWithin(0.05, name, { device: "vulkan", kernels: "on" }, ON_SOFTWARE_DEVICE),
);

test.each(["qwen35", "qwen35-moe"])("%s is imported with its MTP head, which drafts", async (name) => {
  await using server = await startServer([
    "-m",
    await imported(await readReference(name)),
    "--spec-type",
    "draft-mtp",
    "--draft-fixed",
    "2",
  ]);
  const reply = await server.post("/completion", { prompt: "a b c", n_predict: 12, ignore_eos: true });
  expect((await reply.json()).timings.draft_n).toBeGreaterThan(0);
});

test("a SmolLM3 whose unrotated layers are not those that llama.cpp assumes is refused", async () => {
  const reference = await readReference("smollm3");
  const config = { ...reference.config, no_rope_layers: [1, 0, 1, 0, 1] };
  await expect(imported({ ...reference, config })).rejects.toThrow("no_rope_layers");
});

test("the tokens that Gemma 4 must not write are kept", async () => {
  const folder = await writeCheckpoint(await readReference("gemma4-unified"));
  await Bun.write(join(folder, "generation_config.json"), '{"suppress_tokens":[7,9]}');
  const { path } = await importCheckpoint({ folder, origin: folder, root: scratchFolder() });
  expect((await readGguf(path)).metadata.array("tokenizer.ggml.suppress_tokens")).toEqual([7, 9]);
});

test("a config that holds Python's Infinity is read", async () => {
  const folder = await writeCheckpoint(await readReference("zamba2-two-blocks"));
  const config = Bun.file(join(folder, "config.json"));
  await config.write((await config.text()).replace("{", '{"unread_limit": [0.0, Infinity],'));
  expect((await importCheckpoint({ folder, origin: folder, root: scratchFolder() })).path).toEndWith(".gguf");
});
