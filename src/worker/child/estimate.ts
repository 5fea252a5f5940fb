import { attentionScratchPerCell, quantizesKv } from "../../models/attention-scratch.ts";
import { fitContext, type MemoryPlan } from "../../models/fit.ts";
import { readGguf } from "../../models/gguf/read.ts";
import { hostMemory } from "../../models/host-memory.ts";
import { Context, type ContextOptions } from "../../runtime/core/context.ts";
import { Model, type NativeModelFacts } from "../../runtime/core/model.ts";
import { type MemoryUse, memoryUse } from "../../runtime/memory/memory.ts";
import type { Job } from "../protocol.ts";
import type { OpenDevices } from "./devices.ts";
import { contextOptions, modelOptions, usableLength } from "./sizing.ts";

/** Without `--ctx-size`: room for an agent's long session, without taking memory for a million tokens. */
const DEFAULT_CONTEXT = { generate: 65_536, embed: 8192, rerank: 8192 };

/** A context that shrinks to fit goes no lower. */
const LEAST_CONTEXT = 2048;

/** Chooses the context and says what it will take, from the model's header alone. Throws `DoesNotFit`. */
export async function estimate(
  job: Job,
  devices: OpenDevices,
): Promise<{ memory: MemoryPlan; options: ContextOptions }> {
  const { settings } = job;
  using model = Model.load(devices.core, { ...modelOptions(job, devices), only: "sizes" });
  const expands = quantizesKv(settings) && devices.offload.length > 0;
  const scratchPerCell = expands ? attentionScratchPerCell((await readGguf(settings.path)).metadata) : 0;
  const { name: device } = devices.offload.at(-1) ?? devices.main;
  const extraFiles = [settings.projector?.path, "path" in settings.draft ? settings.draft.path : undefined];
  const extraWeights = [...extraFiles, ...settings.adapters.map(({ path }) => path)].reduce(
    (bytes, path) => bytes + (path ? Bun.file(path).size : 0),
    0,
  );

  function usesAt(cells: number): MemoryUse[] {
    const extra = { device, weights: extraWeights, kv: 0, scratch: cells * scratchPerCell };
    // A runtime that cannot report its buffers is known to need the weights at least.
    if (!job.target.runtime.manifest.capabilities.includes("memory")) {
      return [{ ...extra, weights: extra.weights + job.model.weightBytes }];
    }
    using context = new Context(model, { ...contextOptions(job, model.facts, cells), threads: 1, samplingThreads: 1 });
    return [...memoryUse(context), extra];
  }

  const memory = fitContext({
    ...contextRange(job, model.facts),
    path: settings.path,
    usesAt,
    devices: devices.core.devices(),
    host: hostMemory(),
    reservedRam: settings.cacheRam ?? 0,
  });
  return { memory, options: contextOptions(job, model.facts, memory.contextSize) };
}

/** A context that the model can use is taken as given. Launchers also ask for absurd ones, which mean "plenty". */
function contextRange(job: Job, model: NativeModelFacts): { wanted: number; least: number } {
  const { contextSize, task, parallel } = job.settings;
  const usable = usableLength(job, model);
  if (contextSize !== undefined && contextSize <= usable) return { wanted: contextSize, least: contextSize };
  const sequences = task === "generate" ? parallel : 1;
  const wanted = contextSize ? Math.min(contextSize, usable * sequences) : Math.min(usable, DEFAULT_CONTEXT[task]);
  return { wanted, least: Math.min(wanted, LEAST_CONTEXT) };
}
