import { expect, test } from "bun:test";
import cpu from "../../../config/devices/cpu.json";
import vulkan from "../../../config/devices/vulkan.json";
import { withLongChunks } from "../../../src/worker/load/plan.ts";
import { busyBatchSize } from "../../../src/worker/load/sizing.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";
import { specFor, target } from "../rig.ts";

test.each([
  ["moe", "integrated", 2048],
  ["dense", "gpu", 2048],
  ["dense", "integrated", undefined],
])("%s on a device of the kind %s gets the micro-batch %p", async (shape, kind, tokens) => {
  const spec = { ...(await specFor(await syntheticModel(shape), {})), target: { ...target, profile: vulkan } };
  expect(withLongChunks(spec, { main: { kind } })?.settings.microBatchSize).toBe(tokens);
});

test("beside streams a batch has room for them, but never outgrows the usual micro-batch", () => {
  expect(busyBatchSize(cpu, 16)).toBe(144);
  expect(busyBatchSize(vulkan, 16)).toBe(512);
});
