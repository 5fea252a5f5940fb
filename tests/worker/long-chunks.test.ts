import { expect, test } from "bun:test";
import vulkan from "../../config/devices/vulkan.json";
import { withLongChunks } from "../../src/worker/long-chunks.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { specFor, target } from "./rig.ts";

test.each([
  ["moe", "integrated", 2048],
  ["dense", "gpu", 2048],
  ["dense", "integrated", undefined],
])("%s on a device of the kind %s gets the micro-batch %p", async (shape, kind, tokens) => {
  const spec = { ...(await specFor(await syntheticModel(shape), {})), target: { ...target, profile: vulkan } };
  expect(withLongChunks(spec, { main: { kind } })?.settings.microBatchSize).toBe(tokens);
});
