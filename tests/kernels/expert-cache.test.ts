import { describe, expect, test } from "bun:test";
import { copyFile, readFile, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import cpu from "../../config/devices/cpu.json";
import vulkan from "../../config/devices/vulkan.json";
import type { DeviceProfile } from "../../src/common/inference/profile.ts";
import type { ModelSettings } from "../../src/common/inference/settings.ts";
import { expertBytes } from "../../src/models/experts.ts";
import { readGguf } from "../../src/models/gguf/read.ts";
import { randomAdapter } from "../support/adapters.ts";
import { mixture } from "../support/mixtures.ts";
import { scratchFolder } from "../support/scratch.ts";
import { canRunKernels } from "../support/vulkan.ts";
import { open, predict, prompt } from "./trials.ts";

/** Their chunks need more experts than a layer has places, and their decodes fewer. */
const PROMPTS = [35, 40].map(prompt);

const SMALL = { contextSize: 512, parallel: 2, microBatchSize: 64 };

/** A size that leaves between a quarter and two thirds of a layer's experts in its places. */
async function mostExperts(path: string): Promise<number> {
  return Math.floor(0.75 * expertBytes(await readGguf(path)));
}

async function expectSameLogits(profile: DeviceProfile, path: string, given: Partial<ModelSettings> = {}) {
  const settings = { path, ...SMALL, ...given };
  await using cached = await open(profile, { ...settings, expertCache: await mostExperts(path) });
  await using resident = await open(profile, settings);
  expect(await predict(cached, PROMPTS)).toEqual(await predict(resident, PROMPTS));
}

describe("with an expert cache, the CPU gives the very logits of the model in memory", () => {
  test.each([
    ["plain", { hadamard: true, type: "Q4_0" }],
    ["deep", { skew: 2.5 }],
    ["mixed-types", { shards: 3 }],
    ["biased", {}],
    ["scaled", {}],
    ["zaya", {}],
    ["flash-next", {}],
    ["deepseek4", {}],
  ] as const)("for the %s mixture with %j", async (shape, options) => {
    await expectSameLogits(cpu, await mixture(shape, options));
  });
});

test("so it does with a LoRA adapter for the experts", async () => {
  const path = await mixture("plain");
  const adapter = await randomAdapter(path, "blk.1.ffn_up_exps.weight", "experts");
  await expectSameLogits(cpu, path, { adapters: [{ path: adapter, scale: 1 }] });
});

test("so it does on two threads, one of which sleeps through each read", async () => {
  const path = await mixture("plain");
  await using cached = await open(cpu, { path, ...SMALL, threads: 2, expertCache: await mostExperts(path) });
  await using resident = await open(cpu, { path, ...SMALL });
  // ggml's threads are slow on busy cores, so this is a single batch.
  const batch = [{ slot: 0, position: 0, tokens: prompt(20), rows: 1 }];
  expect(await cached.compute(batch)).toEqual(await resident.compute(batch));
});

test("a read that fails gives its cause and no logits, and leaves no wrong expert behind", async () => {
  const [original, path] = [await mixture("plain"), join(scratchFolder(), "cut.gguf")];
  await copyFile(original, path);
  await using trial = await open(cpu, { path, ...SMALL, expertCache: await mostExperts(path) });
  await truncate(path, Bun.file(path).size / 2);
  for (const tokens of [prompt(1), prompt(40)]) {
    await expect(trial.compute([{ slot: 0, position: 0, tokens, rows: 1 }])).rejects.toThrow(
      /cannot read expert \d+ of blk\..*: the file is shorter than when it was loaded/,
    );
  }
  await writeFile(path, await readFile(original));
  await using resident = await open(cpu, { path: original, ...SMALL });
  expect(await predict(trial, PROMPTS)).toEqual(await predict(resident, PROMPTS));
});

describe.skipIf(!(await canRunKernels()))(
  "with an expert cache, Vulkan and our fused products give the very logits of the model in memory",
  () => {
    test.each(["biased", "scaled"] as const)("for the %s mixture", async (shape) => {
      await expectSameLogits(vulkan, await mixture(shape));
    });
  },
);
