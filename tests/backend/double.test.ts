import { describe, expect, test } from "bun:test";
import type { ModelSettings } from "../../src/common/inference/settings.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { trialOn } from "./double.ts";

async function compute(slots: number[], more: Partial<ModelSettings> = {}) {
  const path = await syntheticModel("dense");
  await using trial = await trialOn("hrx", { path, contextSize: 256, ...more }, 2);
  return await trial.compute(slots.map((slot) => ({ slot, position: 0, tokens: [65, 66], rows: 1 })));
}

describe("the double of HRX", () => {
  test("computes one sequence", async () => {
    const [logits] = await compute([0]);
    expect(new Set(logits).size).toBeGreaterThan(50);
  });

  test.each([
    ["several sequences in a batch", [0, 1], {}],
    ["a batch without flash attention", [0], { flashAttention: "off" }],
    ["a quantized KV cache", [0], { cacheTypeK: "q8_0" }],
  ] as const)("fails on %s", async (_, slots, settings) => {
    await expect(compute([...slots], settings)).rejects.toThrow("failed to compute");
  });
});
