import { describe, expect, test } from "bun:test";
import cpu from "../../config/devices/cpu.json";
import vulkan from "../../config/devices/vulkan.json";
import { buildRuntime } from "../../scripts/build/runtime.ts";
import type { DeviceProfile } from "../../src/inference/profile.ts";
import { DEFAULT_SETTINGS, type ModelSettings } from "../../src/inference/settings.ts";
import { readFacts } from "../../src/models/facts.ts";
import { agreement } from "../../src/placement/agreement.ts";
import { COMPARED_TOKENS, predict } from "../../src/placement/predictions.ts";
import { readRuntime } from "../../src/runtime/manifest.ts";
import { Trial } from "../../src/supervisor/trial.ts";
import { tokensOf } from "../support/requests.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { canRunKernels, ON_SOFTWARE_DEVICE } from "../support/vulkan.ts";

const prompt = (length: number) => tokensOf(length, length);

/** Six sequences whose chunks have more lengths than a batch has calls of attention for. */
const MIXED = [40, 41, 47, 60, 110, 300].map(prompt);

async function open(profile: DeviceProfile, given: Partial<ModelSettings> & { path: string }): Promise<Trial> {
  const runtime = await readRuntime(await buildRuntime({ vulkan: true }));
  const target = { runtime, profile, environment: ON_SOFTWARE_DEVICE, reason: "a test" };
  const settings = {
    ...DEFAULT_SETTINGS,
    threads: 1,
    contextSize: 4096,
    parallel: 8,
    kernels: "on" as const,
    ...given,
  };
  return Trial.open({ target, settings, model: await readFacts(given.path) }, MIXED.length * COMPARED_TOKENS);
}

const DEVICES = [
  { name: "the CPU", profile: cpu, present: true, shapes: ["dense", "moe", "hybrid", "mrope", "sliding"] },
  { name: "Vulkan, with our kernels", profile: vulkan, present: await canRunKernels(), shapes: ["moe", "sliding"] },
];

for (const { name, profile, present, shapes } of DEVICES) {
  describe.skipIf(!present)(`on ${name}`, () => {
    test.each(shapes)("sequences in one pool predict as they do in pools of their own: %s", async (shape) => {
      const path = await syntheticModel(shape);
      await using shared = await open(profile, { path });
      await using separate = await open(cpu, { path, unifiedKv: false });
      await predict(shared, [prompt(500)]);
      const { klDivergence } = agreement(await predict(shared, MIXED, 1), await predict(separate, MIXED));
      expect(klDivergence).toBeLessThan(0.002);
    });

    test.each(shapes)("where a sequence's cells lie changes no bit of its logits: %s", async (shape) => {
      await using trial = await open(profile, { path: await syntheticModel(shape) });
      const inEmptyPool = await predict(trial, [prompt(300)]);
      // Decoding together interleaves the sequences' cells, and starting one of them again leaves holes.
      await predict(trial, MIXED);
      await predict(trial, [prompt(33)], 2);
      expect(await predict(trial, [prompt(300)])).toEqual(inEmptyPool);
    });
  });
}
