import { describe, expect, test } from "bun:test";
import cpu from "../../config/devices/cpu.json";
import vulkan from "../../config/devices/vulkan.json";
import { syntheticModel } from "../support/synthetic-models.ts";
import { canRunKernels } from "../support/vulkan.ts";
import { divergence, open, predict, prompt } from "./trials.ts";

const PROMPTS = [35, 40, 47].map(prompt);

describe.skipIf(!(await canRunKernels()))("with its graph rewritten for our Vulkan kernels", () => {
  test.each([
    ["dense", { type: "Q4_0", hadamard: true }],
    ["moe", { type: "Q8_0" }],
    ["hybrid", { type: "Q8_0" }],
    ["hybrid-moe", { type: "Q8_0" }],
    ["mrope", { type: "IQ4_XS" }],
    ["gpt-oss", { type: "MXFP4" }],
    ["gemma4", { type: "Q8_0" }],
    ["gemma4-moe", { type: "Q8_0" }],
    ["latent", { type: "Q8_0" }],
    ["zaya", { type: "Q8_0" }],
    ["flash-next-mtp", { type: "Q8_0" }],
    // The CPU rounds a quantized product's inputs to 8 bits, which is enough to change this model's experts.
    ["deepseek4", { type: "F16" }],
  ])("%s in %j predicts as llama.cpp's CPU kernels do, alone and in parallel", async (shape, options) => {
    const path = await syntheticModel(shape, options);
    await using ours = await open(vulkan, { path });
    await using reference = await open(cpu, { path, kernels: "off" });
    const expected = await predict(reference, PROMPTS);
    const alone = await predict(ours, PROMPTS.slice(0, 1));
    for (const rows of [alone, await predict(ours, PROMPTS)]) {
      expect(divergence(rows, expected)).toBeLessThan(0.01);
    }
  });

  test.each([
    ["hybrid", "q8_0", true],
    ["gemma4", "q8_0", true],
    ["dense", "q4_0", true],
    ["dense", "q8_0", false],
  ])("%s with a rotated cache in %s (one pool: %p) predicts as the CPU does", async (shape, type, unifiedKv) => {
    const settings = { path: await syntheticModel(shape), cacheTypeK: type, cacheTypeV: type, unifiedKv };
    await using ours = await open(vulkan, settings);
    await using reference = await open(cpu, { ...settings, kernels: "off" });
    expect(divergence(await predict(ours, PROMPTS), await predict(reference, PROMPTS))).toBeLessThan(0.01);
  });
});
