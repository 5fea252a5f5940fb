import { describe, expect, test } from "bun:test";
import hrx from "../../config/devices/hrx.json";
import { DEFAULT_SETTINGS, type ModelSettings } from "../../src/inference/settings.ts";
import { readFacts } from "../../src/models/facts.ts";
import { readRuntime } from "../../src/runtime/manifest.ts";
import { Trial } from "../../src/worker/trial.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { doubleRuntime } from "./double.ts";

/** Goes round routing, which would keep the double from what it cannot do. */
async function compute(slots: number[], more: Partial<ModelSettings> = {}) {
  const path = await syntheticModel("dense");
  const settings = { ...DEFAULT_SETTINGS, path, contextSize: 256, threads: 1, ...more };
  const runtime = await readRuntime(await doubleRuntime("hrx"));
  const target = { runtime, profile: hrx, environment: {}, reason: "a test" };
  await using trial = await Trial.open({ target, settings, model: await readFacts(path) }, 2);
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
