import { DEFAULT_CONTEXT } from "../inference/settings.ts";
import { attentionScratch } from "../models/attention-scratch.ts";
import { asItUsesMemory, fitContext, isComfortable, type MemoryPlan, planAt } from "../models/fit.ts";
import { readGguf } from "../models/gguf/read.ts";
import { attentionHeads } from "../models/heads.ts";
import { lazyBytes } from "../models/lazy.ts";
import type { LoadSpec } from "../protocol/worker.ts";
import { Context, type ContextOptions } from "../runtime/core/context.ts";
import { Model, type NativeModelFacts } from "../runtime/core/model.ts";
import { BUILT_IN } from "../runtime/embedded.ts";
import { NativeError } from "../runtime/library.ts";
import { type MemoryUse, memoryUse } from "../runtime/memory/memory.ts";
import { DoesNotFit, UserError } from "../support/errors.ts";
import { hostMemory } from "../system/memory.ts";
import { chooseDrafter, withOwnHead } from "./draft/choice.ts";
import { withCpuKernels } from "./draft/costs.ts";
import { Pairing } from "./draft/pairing.ts";
import { withRollback } from "./draft/rollback.ts";
import type { SelectedDevices } from "./select-kernels.ts";
import { type Companions, contextOptions, LEAST_DRAFT, modelOptions, usableLength } from "./sizing.ts";
import { chooseProjector } from "./vision/choice.ts";

/** A context that shrinks to fit goes no lower. */
const LEAST_CONTEXT = 2048;

export interface Estimate {
  /** What is to be loaded: the spec that was given, with its step costs and the drafter that it gets unasked. */
  spec: LoadSpec;
  memory: MemoryPlan;
  options: ContextOptions;
  companions: Companions;
}

/**
 * Chooses the context and says what it will take, from the model's header alone. What only makes drafts better never
 * costs context. Throws `DoesNotFit`.
 */
export async function estimate(given: LoadSpec, devices: SelectedDevices): Promise<Estimate> {
  const spec = devices.cpuKernels ? withCpuKernels(given) : given;
  const plain = await estimateAsGiven(spec, devices).catch(async (error) => {
    const lazy = { ...spec, settings: { ...spec.settings, lazy: true } };
    if (!(error instanceof DoesNotFit) || spec.settings.lazy !== undefined || !(await leftOnDisk(lazy))) throw error;
    return estimateAsGiven(lazy, devices);
  });
  const headed = await withOwnHead(plain.spec);
  try {
    const other = headed && (await estimateAsGiven(headed, devices));
    return other && isComfortable(other.memory) && other.memory.contextSize >= plain.memory.contextSize ? other : plain;
  } catch (error) {
    if (error instanceof UserError || error instanceof NativeError) return plain;
    throw error;
  }
}

async function estimateAsGiven(spec: LoadSpec, devices: SelectedDevices): Promise<Estimate> {
  const { settings } = spec;
  const companions = { drafter: await chooseDrafter(spec), projector: await chooseProjector(spec, devices) };
  const sizes = { ...modelOptions(spec, devices, companions), only: "sizes" } as const;
  using model = Model.load(devices.core, sizes);
  using pairing = companions.drafter && new Pairing(spec, companions.drafter, model, sizes);
  const heads = devices.offload.length > 0 ? attentionHeads((await readGguf(settings.path)).metadata) : [];
  const onDisk = await leftOnDisk(spec);
  const { name: device } = devices.offload.at(-1) ?? devices.main;
  const optionsAt = (cells: number, rollback?: number) =>
    contextOptions(spec, model.facts, cells, { ...companions, rollback });

  function usesAt(cells: number, rollback?: number, withDrafter = true): MemoryUse[] {
    const longest = usableLength(spec, model.facts);
    const scratch = attentionScratch(
      heads,
      { ...settings, cells, batchSize: optionsAt(cells, rollback).batchSize, longest },
      devices.kernels.at(-1),
    );
    const extras = [
      { device, weights: sizeOf(settings.adapters), kv: 0, scratch },
      ...(companions.projector?.uses ?? []),
    ];
    // A runtime that cannot report its buffers is known to need the weights at least.
    if (!spec.target.runtime.manifest.capabilities.includes("memory")) {
      return [{ device, weights: spec.model.weightBytes + sizeOf([companions.drafter]), kv: 0, scratch: 0 }, ...extras];
    }
    using context = new Context(model, { ...optionsAt(cells, rollback), threads: 1, samplingThreads: 1 });
    return [
      ...withoutOnHost(memoryUse(context), onDisk),
      ...((withDrafter && pairing?.usesBeside(context)) || []),
      ...extras,
    ];
  }

  const host = hostMemory();
  const question = {
    ...contextRange(spec, model.facts),
    path: settings.path,
    devices: devices.core.devices().map((each) => asItUsesMemory(each, spec.target.profile, host)),
    host,
    reservedRam: settings.cacheRam ?? 0,
  };
  const { draft, task } = settings;
  const rollsBack = model.facts.recurrent && task === "generate" && draft.kind !== "none";
  const least = rollsBack && companions.drafter ? Math.min(companions.drafter.maxTokens, LEAST_DRAFT) : undefined;
  const fitted = fitContext({ ...question, usesAt: (cells) => usesAt(cells, least) });
  const cells = fitted.contextSize;
  const { memory, rollback } = rollsBack
    ? withRollback(fitted, {
        least,
        most: Math.min(draft.maxTokens ?? Infinity, cells - 2),
        usesWith: (tokens) => usesAt(cells, tokens, false),
        planWith: (tokens) => planAt({ ...question, usesAt: () => usesAt(cells, tokens) }, cells),
      })
    : { memory: fitted, rollback: undefined };
  return { spec, memory, options: optionsAt(cells, rollback), companions };
}

/** Another runtime may have no lazy mode, so it is charged for all. */
async function leftOnDisk({ settings, target }: LoadSpec): Promise<number> {
  return settings.lazy && target.runtime.manifest.name === BUILT_IN ? lazyBytes(await readGguf(settings.path)) : 0;
}

/** llama.cpp counts what it leaves on disk with the host's weights. */
function withoutOnHost(uses: MemoryUse[], bytes: number): MemoryUse[] {
  const holder = uses.find(({ device, weights }) => device === "CPU" && weights >= bytes);
  return uses.map((use) => (use === holder ? { ...use, weights: use.weights - bytes } : use));
}

function sizeOf(files: ({ path?: string } | undefined)[]): number {
  return files.reduce((bytes, file) => bytes + (file?.path ? Bun.file(file.path).size : 0), 0);
}

/** A context that the model can use is taken as given. Launchers also ask for absurd ones, which mean "plenty". */
function contextRange(spec: LoadSpec, model: NativeModelFacts): { wanted: number; least: number } {
  const { task, parallel } = spec.settings;
  const { mostCells = Infinity } = spec.target.profile;
  const contextSize = spec.settings.contextSize && Math.min(spec.settings.contextSize, mostCells);
  const usable = usableLength(spec, model);
  if (contextSize !== undefined && contextSize <= usable) return { wanted: contextSize, least: contextSize };
  const sequences = task === "generate" ? parallel : 1;
  const wanted = contextSize
    ? Math.min(contextSize, usable * sequences)
    : Math.min(usable, DEFAULT_CONTEXT[task], mostCells);
  return { wanted, least: Math.min(wanted, LEAST_CONTEXT) };
}
