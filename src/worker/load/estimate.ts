import { DEFAULT_CONTEXT, type MetadataOverride } from "../../common/inference/settings.ts";
import type { LoadSpec } from "../../common/protocol/load.ts";
import { hostMemory } from "../../common/system/memory.ts";
import { attentionScratch } from "../../models/attention-scratch.ts";
import { asItUsesMemory, fitContext, type MemoryPlan, planAt } from "../../models/fit.ts";
import type { Metadata } from "../../models/gguf/metadata.ts";
import { readGguf } from "../../models/gguf/read.ts";
import { attentionHeads } from "../../models/heads.ts";
import { lazyBytes } from "../../models/lazy.ts";
import { needsOurMemoryToShare } from "../../models/load-settings.ts";
import { Context, type ContextOptions } from "../../runtime/core/context.ts";
import type { NativeModelFacts } from "../../runtime/core/model.ts";
import { BUILT_IN } from "../../runtime/embedded.ts";
import { type MemoryUse, memoryUse } from "../../runtime/memory/memory.ts";
import { chooseDrafter } from "../drafters/choice.ts";
import { Pairing } from "../drafters/pairing.ts";
import { withRollback } from "../drafters/rollback.ts";
import { chooseProjector } from "../vision/choice.ts";
import { copiedCheckpointsUse, withCheckpointSlots } from "./checkpoint-room.ts";
import type { SelectedDevices } from "./select-kernels.ts";
import type { SizedModels } from "./sized-models.ts";
import {
  type Companions,
  contextOptions,
  conversationSlots,
  LEAST_DRAFT,
  modelOptions,
  needsCheckpoints,
  usableLength,
} from "./sizing.ts";
import { measureState } from "./state-size.ts";

/** A context that shrinks to fit goes no lower. */
export const LEAST_CONTEXT = 2048;

/** An allowance for the hidden states that are kept of each token for a drafter, which may read those of several layers. */
const HIDDEN_STATES = 8;

export interface Estimate {
  spec: LoadSpec;
  modelFacts: NativeModelFacts;
  memory: MemoryPlan;
  options: ContextOptions;
  companions: Companions;
  /** The size of one checkpoint, if the model has them and the runtime can tell. */
  checkpointBytes?: number;
}

/** Chooses the context for a spec as it is, and says what memory that takes. Throws `DoesNotFit`. */
export async function estimate(spec: LoadSpec, devices: SelectedDevices, models: SizedModels): Promise<Estimate> {
  const { settings } = spec;
  const companions = { drafter: await chooseDrafter(spec), projector: await chooseProjector(spec, devices) };
  const sizes = { ...modelOptions(spec, devices, companions), only: "sizes" } as const;
  const { metadata } = await readGguf(settings.path);
  // A drafter in a file of its own is compared with the model token by token.
  const skipped = companions.drafter?.path ? [] : withoutTokenizer(spec, metadata);
  const model = models.get({
    ...sizes,
    metadataOverrides: [...(sizes.metadataOverrides ?? []), ...skipped],
  });
  using pairing = companions.drafter && new Pairing(spec, companions.drafter, model, sizes);
  const heads = attentionHeads(metadata);
  const onDisk = await leftOnDisk(spec);
  const { name: device } = devices.offload.at(-1) ?? devices.main;
  const optionsAt = (cells: number, extras: Companions = {}) =>
    contextOptions(spec, model.facts, cells, { ...companions, ...extras });
  const reportsMemory = spec.target.runtime.manifest.capabilities.includes("memory");

  const { draft, task } = settings;
  const rollsBack = model.facts.recurrent && task === "generate" && draft.kind !== "none";
  const least = rollsBack && companions.drafter ? Math.min(companions.drafter.maxTokens, LEAST_DRAFT) : undefined;

  /** Makes a context that allocates nothing, and gives its facts and what it and the drafter's would take. */
  function dryRun(options: ContextOptions, withDrafter = false) {
    using context = new Context(model, { ...options, threads: 1, samplingThreads: 1 });
    const drafter = (withDrafter && pairing?.usesBeside(context)) || [];
    return { facts: context.facts, own: withoutOnHost(memoryUse(context), onDisk), drafter };
  }

  /**
   * The memory from which a checkpoint's size is measured: the model's without what takes drafts back, and the drafter's.
   * Those need two dry runs, since a drafter refuses a recurrent model that can take no draft back.
   */
  function withoutRollback(options: ContextOptions) {
    const { facts, own } = dryRun(options);
    return { facts, uses: [...own, ...(pairing ? dryRun({ ...options, rollback: least }, true).drafter : [])] };
  }

  const checkpointed = task === "generate" && needsCheckpoints(model.facts);
  const smallest = optionsAt(LEAST_CONTEXT);
  const state =
    checkpointed && reportsMemory ? measureState(smallest, model.facts.slidingWindow, withoutRollback) : undefined;
  if (settings.unifiedKv !== false && !state?.replaysDrafts && needsOurMemoryToShare(spec)) {
    return estimate({ ...spec, settings: { ...settings, unifiedKv: false } }, devices, models);
  }
  const needs = { conversations: conversationSlots(smallest), bytes: state?.bytes };

  function usesAt(cells: number, extras: Companions): MemoryUse[] {
    const options = optionsAt(cells, extras);
    const longest = usableLength(spec, model.facts);
    const sizes = { ...settings, cells, batchSize: options.batchSize, longest };
    // A runtime that cannot report its buffers is known to need the weights at least.
    const weights = spec.model.weightBytes + sizeOf([companions.drafter]);
    const { own, drafter } = reportsMemory
      ? dryRun(options, true)
      : { own: [{ device, weights, kv: 0, scratch: 0 }], drafter: [] };
    const attention = devices.offload.flatMap(({ name }, at) => {
      const hasLayers = own.some((use) => use.device === name && use.weights > 0);
      return hasLayers ? scratchOn(name, attentionScratch(heads, sizes, devices.kernels[at])) : [];
    });
    return [
      ...own,
      ...drafter,
      ...attention,
      { device, weights: sizeOf(settings.adapters), kv: 0, scratch: 0 },
      scratchOn("CPU", companions.drafter ? hiddenStateBytes(options, model.facts) : 0),
      ...(companions.projector?.uses ?? []),
      ...(state && !extras.checkpointSlots ? [copiedCheckpointsUse(needs)] : []),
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
  const fitted = fitContext({ ...question, usesAt: (cells) => usesAt(cells, { rollback: least }) });
  const cells = fitted.contextSize;
  const planWith = (extras: Companions) => planAt({ ...question, usesAt: () => usesAt(cells, extras) }, cells);

  const { memory: drafting, rollback } =
    rollsBack && state
      ? withRollback(fitted, {
          least,
          most: Math.min(draft.maxTokens ?? Infinity, cells - 2),
          replays: state.replaysDrafts,
          usesWith: (rollback) => dryRun(optionsAt(cells, { rollback })).own,
          planWith: (rollback) => planWith({ rollback }),
        })
      : { memory: fitted, rollback: least };
  // Attention that reads the whole pool would read the checkpoints' window cells too.
  const readsOwnCells =
    settings.flashAttention !== "off" && devices.offload.every((_, at) => devices.kernels[at]?.attention);
  const shares = state?.sharesCheckpoints && (model.facts.recurrent || readsOwnCells);
  const { memory, checkpointSlots } = shares
    ? withCheckpointSlots(drafting, needs, (checkpointSlots) => planWith({ rollback, checkpointSlots }))
    : { memory: drafting, checkpointSlots: undefined };
  const options = optionsAt(cells, { rollback, checkpointSlots });
  return { spec, modelFacts: model.facts, memory, options, companions, checkpointBytes: state?.bytes };
}

/**
 * Overrides that give a model blank tokens. Building the tokenizer is most of the time of an estimate, which needs only
 * the number of tokens. Another llama.cpp may not make blank ones.
 */
function withoutTokenizer({ target, model }: LoadSpec, metadata: Metadata): MetadataOverride[] {
  const tokens = metadata.length("tokenizer.ggml.tokens");
  if (!tokens || target.runtime.manifest.name !== BUILT_IN) return [];
  return [
    { key: "tokenizer.ggml.model", type: "str", value: "none" },
    { key: `${model.architecture}.vocab_size`, type: "int", value: `${tokens}` },
  ];
}

/** The bytes of weights that stay in the file. */
export async function leftOnDisk({ settings, target }: LoadSpec): Promise<number> {
  return settings.lazy && target.runtime.traits.lazyTensors ? lazyBytes(await readGguf(settings.path)) : 0;
}

/** llama.cpp counts what it leaves on disk with the host's weights. */
function withoutOnHost(uses: MemoryUse[], bytes: number): MemoryUse[] {
  const holder = uses.find(({ device, weights }) => device === "CPU" && weights >= bytes);
  return uses.map((use) => (use === holder ? { ...use, weights: use.weights - bytes } : use));
}

function scratchOn(device: string, scratch: number): MemoryUse {
  return { device, weights: 0, kv: 0, scratch };
}

/** What a drafter's input grows by when a step has several micro-batches. llama.cpp's own figures leave it out. */
function hiddenStateBytes({ batchSize, microBatches = 1 }: ContextOptions, model: NativeModelFacts): number {
  return (microBatches - 1) * batchSize * HIDDEN_STATES * model.embeddingSize * Float32Array.BYTES_PER_ELEMENT;
}

function sizeOf(files: ({ path?: string } | undefined)[]): number {
  return files.reduce((bytes, file) => bytes + (file?.path ? Bun.file(file.path).size : 0), 0);
}

/** A context that the model can use is taken as given. A longer one may shrink, since launchers mean "plenty" by it. */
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
