import { expect, test } from "bun:test";
import cpu from "../../../config/devices/cpu.json";
import vulkan from "../../../config/devices/vulkan.json";
import { microBatchOf } from "../../../src/models/load-settings.ts";
import { ALL_KERNELS } from "../../../src/runtime/kernels/selection.ts";
import { withLongChunks } from "../../../src/worker/load/plan.ts";
import { busyBatchSize } from "../../../src/worker/load/sizing.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";
import { specFor, target } from "../rig.ts";

test.each([
  ["moe", "integrated", { kernels: [ALL_KERNELS] }, {}, [4096, 2048, 1024]],
  ["moe", "integrated", { kernels: [ALL_KERNELS] }, { batchSize: 1024 }, [1024]],
  ["moe", "integrated", { kernels: [ALL_KERNELS] }, { microBatchSize: 256 }, []],
  ["moe", "integrated", {}, {}, [2048, 1024]],
  ["moe", "integrated", { chunk: 512 }, {}, []],
  ["dense", "gpu", {}, {}, [2048, 1024]],
  ["dense", "integrated", {}, {}, []],
  ["dense", "integrated", { chunk: 1024 }, {}, [1024]],
])("%s on a device of the kind %s tries longer micro-batches, case %#", async (shape, kind, known, settings, sizes) => {
  const spec = { ...(await specFor(await syntheticModel(shape), settings)), target: { ...target, profile: vulkan } };
  expect(withLongChunks(spec, { main: { kind }, kernels: [], ...known }).map(microBatchOf)).toEqual(sizes);
});

test("beside streams a batch has room for them, but never outgrows the usual micro-batch", () => {
  expect(busyBatchSize(cpu, 16)).toBe(144);
  expect(busyBatchSize(vulkan, 16)).toBe(512);
});
