import { describe, expect, test } from "bun:test";
import cpu from "../../config/devices/cpu.json";
import vulkan from "../../config/devices/vulkan.json";
import { agreement, predict } from "../../src/server/probes/predictions.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { canRunKernels } from "../support/vulkan.ts";
import { MIXED, open, prompt } from "./trials.ts";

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
