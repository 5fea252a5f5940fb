import { describe, expect, test } from "bun:test";
import cpu from "../../config/devices/cpu.json";
import vulkan from "../../config/devices/vulkan.json";
import { narrowModel } from "../support/narrow-models.ts";
import { canRunKernels } from "../support/vulkan.ts";
import { divergence, MIXED, open, predict, prompt } from "./trials.ts";

const DEVICES = [
  { name: "the CPU", profile: cpu, present: true, shapes: ["dense", "moe", "hybrid", "mrope", "sliding"] },
  { name: "Vulkan, with our kernels", profile: vulkan, present: await canRunKernels(), shapes: ["moe", "sliding"] },
];

for (const { name, profile, present, shapes } of DEVICES) {
  describe.skipIf(!present)(`on ${name}`, () => {
    test.each(shapes)("what else the pool holds, and where, does not change a sequence's logits: %s", async (shape) => {
      const path = await narrowModel(shape);
      await using shared = await open(profile, { path });
      await using separate = await open(cpu, { path, unifiedKv: false });
      const inEmptyPool = await predict(shared, [prompt(300)]);

      const klDivergence = divergence(await predict(shared, MIXED, 1), await predict(separate, MIXED));
      expect(klDivergence, "sequences in one pool, against each in a pool of its own").toBeLessThan(0.002);

      // Decoding together has interleaved the sequences' cells, and starting one of them again leaves holes.
      await predict(shared, [prompt(33)], 3);
      const inScatteredCells = await predict(shared, [prompt(300)], 1);
      expect(inScatteredCells).toEqual(inEmptyPool);
    });
  });
}
