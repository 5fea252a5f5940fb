import type { LoadPlan, LoadSpec } from "../../common/protocol/load.ts";
import { DoesNotFit, UserError } from "../../common/support/errors.ts";
import { slotCellsOf } from "../../models/division.ts";
import { isComfortable, withKvFor } from "../../models/fit.ts";
import { hasPagedAttention, microBatchOf, requiredSettings } from "../../models/load-settings.ts";
import { PROMPT_TOKENS } from "../../runtime/kernels/selection.ts";
import { NativeError } from "../../runtime/library.ts";
import { withOwnHead } from "../drafters/choice.ts";
import { withCpuKernels } from "../drafters/costs.ts";
import { type Estimate, estimate, leftOnDisk } from "./estimate.ts";
import { fitWithExperts, withLargerCaches } from "./expert-cache.ts";
import { openWithKernels, type SelectedDevices } from "./select-kernels.ts";
import { SizedModels } from "./sized-models.ts";
import { contextOptions, copiesBetweenPools, savableBytes } from "./sizing.ts";

/** The micro-batches to try for a mixture with an expert cache, on a device whose profile has no `longBatchSizes`. */
const STREAMED_CHUNKS = [2048, 1024];

type Estimator = (spec: LoadSpec) => Promise<Estimate>;

/** A plan with the details that only the worker needs. */
export interface WorkerPlan extends LoadPlan, Pick<Estimate, "options" | "companions" | "checkpointBytes"> {}

export interface Planned {
  devices: SelectedDevices;
  plan: WorkerPlan;
  /**
   * The same plan, but with the KV layout that the user's settings give. It differs from `plan` only where engine has
   * chosen to divide the context among the slots. A trial uses it, and so does a load whose slots cannot be saved.
   */
  asSet: WorkerPlan;
}

/**
 * Opens a spec's devices and makes every choice that its settings leave open, from the model's header alone. With
 * `stored`, no kernel is probed. Throws `DoesNotFit`.
 */
export async function planLoad({ limits, ...given }: LoadSpec, kernels: "stored" | "probed"): Promise<Planned> {
  const required = { ...given, settings: requiredSettings({ ...given, limits }) };
  const devices = await openWithKernels(required, kernels);
  using models = new SizedModels(devices.core);
  const estimateOf = (spec: LoadSpec) => estimate(spec, devices, models);
  const costed = devices.cpuKernels ? withCpuKernels(required) : required;
  const { grows, ...plain } = await fitWithExperts(costed, limits, (spec) => fit(spec, estimateOf));
  const headed = await firstRoomy(plain, [await withOwnHead(plain.spec)], estimateOf);
  const chunked = await firstRoomy(headed, withLongChunks(headed.spec, devices), estimateOf);
  const { spec, memory, modelFacts, ...details } = await firstRoomy(
    chunked,
    grows ? withLargerCaches(chunked) : [],
    estimateOf,
  );
  const expertCache = spec.settings.expertCache ? modelFacts.expertCache : undefined;
  const settings = { ...spec.settings, contextSize: memory.contextSize, microBatchSize: microBatchOf(spec) };
  const layout = details.options.unifiedKv === false ? "divided" : "shared";
  const asSet: WorkerPlan = { ...spec, ...details, settings, layout, expertCache, memory: spec.memory ?? memory };

  const slotCells = slotCellsOf({ ...given, limits }, asSet.memory, savableBytes(asSet.memory));
  const { companions, options } = details;
  // LongRoPE's factors depend on a slot's cells, so there joining the pools later would change the model.
  if (!slotCells || spec.model.longRopeAbove || companions.drafter || !copiesBetweenPools(spec, modelFacts)) {
    return { devices, plan: asSet, asSet };
  }
  const divided = { ...asSet, settings: { ...settings, unifiedKv: false }, layout: "divided" } as const;
  const cells = slotCells * settings.parallel;
  const dividedOptions = contextOptions(divided, modelFacts, cells, { ...companions, rollback: options.rollback });
  const plan = { ...divided, options: dividedOptions, memory: withKvFor(asSet.memory, cells), joinAbove: slotCells };
  return { devices, plan, asSet };
}

/** Leaves the model's lookup tables on disk if it fits in no other way, unless a flag has decided that. */
async function fit(spec: LoadSpec, estimateOf: Estimator): Promise<Estimate> {
  return estimateOf(spec).catch(async (error) => {
    const lazy = { ...spec, settings: { ...spec.settings, lazy: true } };
    if (!(error instanceof DoesNotFit) || spec.settings.lazy !== undefined || !(await leftOnDisk(lazy))) throw error;
    return estimateOf(lazy);
  });
}

/**
 * The estimate for the first spec in `faster` that there is room for, or else `plain`. Each is the spec of `plain` with
 * an optional speed-up. There is no room for one that would shorten the context, leave too little memory free, or move
 * the checkpoints from the device to RAM.
 */
async function firstRoomy(plain: Estimate, faster: (LoadSpec | undefined)[], estimateOf: Estimator): Promise<Estimate> {
  for (const spec of faster) {
    try {
      const other = spec && (await estimateOf(spec));
      if (!other || (plain.options.checkpointSlots && !other.options.checkpointSlots)) continue;
      if (isComfortable(other.memory) && other.memory.contextSize >= plain.memory.contextSize) return other;
    } catch (error) {
      if (!(error instanceof UserError || error instanceof NativeError)) throw error;
    }
  }
  return plain;
}

/** The spec with each longer micro-batch that is worth its memory, the longest first. There are none if a flag has chosen. */
export function withLongChunks(spec: LoadSpec, devices: SelectedDevices): LoadSpec[] {
  const { settings, target } = spec;
  if (settings.microBatchSize !== undefined || settings.task !== "generate") return [];
  if (settings.prefill || settings.rpc.length > 0 || !hasPagedAttention(target)) return [];
  // Each chunk reads the experts that are not cached from disk, which outweighs all that is known of the device.
  const best = settings.expertCache ? Infinity : (devices.chunk ?? likelyChunk(spec, devices));
  const longest = Math.min(best, settings.batchSize ?? Infinity);
  return (target.profile.longBatchSizes ?? (settings.expertCache ? STREAMED_CHUNKS : []))
    .filter((size) => size <= longest)
    .map((size) => ({ ...spec, settings: { ...settings, microBatchSize: size, batchSize: size } }));
}

/**
 * The best length of a chunk where none has been measured. A mixture reads all its experts for each chunk, and a
 * graphics card has more compute units than a short chunk can fill. Only our own products gain beyond 2,048 tokens.
 */
function likelyChunk({ model }: LoadSpec, { main, kernels }: SelectedDevices): number {
  if (model.experts === 0) return main.kind === "gpu" ? 2048 : 0;
  return kernels[0]?.expertProducts.includes(PROMPT_TOKENS) ? 4096 : 2048;
}
