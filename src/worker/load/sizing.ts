import { availableParallelism } from "node:os";
import type { DeviceProfile } from "../../common/inference/profile.ts";
import type { LoadSpec } from "../../common/protocol/load.ts";
import { UserError } from "../../common/support/errors.ts";
import { GiB } from "../../common/support/units.ts";
import { threadCount } from "../../common/system/cores.ts";
import { type MemoryPlan, type Need, RAM } from "../../models/fit.ts";
import { microBatchesOf, microBatchOf } from "../../models/load-settings.ts";
import type { ContextOptions } from "../../runtime/core/context.ts";
import type { ModelOptions, NativeModelFacts } from "../../runtime/core/model.ts";
import type { OpenDevices } from "../../runtime/open-devices.ts";
import type { DrafterChoice } from "../drafters/choice.ts";
import type { ProjectorChoice } from "../vision/choice.ts";

/** llama.cpp's limit on sequence ids. One slot is kept free for copying. */
export const MOST_SLOTS = 256;

/** Slots beyond `--parallel`, for cached prompts. They are nearly free unless each has a recurrent state or a window. */
const SPARE_SLOTS = { plain: 8, checkpointed: 1 };

/** The context limit of a model that states none. Even a dry run of a longer context takes minutes. */
const LONGEST_CONTEXT = 2 ** 22;

/** The most inputs in one batch of an embedding model. */
const EMBEDDING_SLOTS = 64;

/** Attention is computed between all the tokens of a batch and then masked, so on a CPU a fuller batch is a slower one. */
const CPU_PACKED_TOKENS = 256;

/**
 * The most rows of logits that drafts add to a step, unless a drafting model needs more. With the token before its draft,
 * a single stream then verifies 64 tokens at once.
 */
export const DRAFT_ROWS = 63;

/** With a drafting model, each stream has room for a draft of this length at least. */
export const LEAST_DRAFT = 3;

/**
 * llama.cpp puts off a copy between pools until the next batch, so it overwrites a checkpoint of window cells, or of
 * DeepSeek-V4's state, that was loaded after it. These hybrids' checkpoints hold nothing that it touches.
 */
const COPYABLE_HYBRIDS = ["qwen3next", "qwen35", "qwen35moe"];

/** An optional use may take this fraction of the free memory, and at most what one buffer can hold. */
const SPARE = { share: 0.25, most: 4 * GiB };

/** Reading a prompt's experts ahead takes the room of a whole layer, which an expert cache of fewer layers cannot spare. */
const READ_AHEAD_LAYERS = 8;

/** What runs beside a spec's own model. */
export interface Companions {
  drafter?: DrafterChoice;
  projector?: ProjectorChoice;
  /** How many tokens a recurrent model can take back. */
  rollback?: number;
  /** How many further slots only hold checkpoints. Without any, checkpoints are copied to RAM. */
  checkpointSlots?: number;
}

export function modelOptions(
  { settings, model }: LoadSpec,
  { offload }: OpenDevices,
  { drafter }: Companions = {},
): ModelOptions {
  const { expertCache: bytes } = settings;
  const readsAhead = (bytes ?? 0) >= (READ_AHEAD_LAYERS * model.weightBytes) / model.layers;
  return {
    ...settings,
    devices: offload.map(({ name }) => name),
    mtp: drafter !== undefined && !drafter.path,
    cachedExperts: bytes ? { bytes, streams: readsAhead ? 2 : 1 } : undefined,
  };
}

/** The context for a spec, given its cells. The estimate and the real load both come from here. */
export function contextOptions(
  spec: LoadSpec,
  model: NativeModelFacts,
  cells: number,
  { drafter, projector, rollback, checkpointSlots }: Companions = {},
): ContextOptions {
  const { settings } = spec;
  const { flashAttention, cacheTypeK, cacheTypeV, rope, parallel, unifiedKv = true } = settings;
  const common = {
    cells,
    flashAttention,
    cacheTypeK,
    cacheTypeV,
    rope,
    threads: threadCount(settings),
    threadPool: !offloadsAll(spec),
  };
  if (settings.task !== "generate") {
    // An input must sit whole in one micro-batch.
    const pooling = settings.task === "rerank" ? "rank" : (settings.pooling ?? "model");
    return { ...common, pooling, slots: EMBEDDING_SLOTS, batchSize: Math.max(cells, packingOf(spec).tokens) };
  }

  if (parallel >= MOST_SLOTS) throw new UserError(`--parallel is ${parallel} and can be ${MOST_SLOTS - 1} at most`);
  const spare = SPARE_SLOTS[needsCheckpoints(model) ? "checkpointed" : "plain"];
  const slots = unifiedKv ? Math.min(parallel + spare + 1, MOST_SLOTS) : parallel;
  const draftTokens = Math.min(drafter?.maxTokens ?? 0, LEAST_DRAFT);
  const batchSize = Math.max(
    microBatchOf(spec),
    slots,
    projector?.wholeCells ?? 0,
    leastBatchSize(rollback || draftTokens),
  );
  const draftRows = settings.draft.kind === "none" ? 0 : Math.max(DRAFT_ROWS, parallel * draftTokens);
  const outputs = Math.min(batchSize, Math.max(slots, parallel + draftRows));
  const samplingThreads = Math.min(parallel, 8, availableParallelism());
  const batches = { batchSize, microBatches: microBatchesOf(spec, cells) };
  return { ...common, ...batches, unifiedKv, slots, checkpointSlots, outputs, rollback, samplingThreads };
}

/** Whether a slot with a pool of its own can start from a copy of another. */
export function copiesBetweenPools({ model }: LoadSpec, facts: NativeModelFacts): boolean {
  return !needsCheckpoints(facts) || COPYABLE_HYBRIDS.includes(model.architecture);
}

/** The RAM that the RAM cache may take. The checkpoints, and a slot that is being saved, may each take as much. */
export function spareRam({ needs }: MemoryPlan): number {
  const ram = needs.find(({ pool }) => pool === RAM);
  return ram ? spareOf(ram) : 0;
}

/** The most KV cache that can be saved from a slot with a pool of its own. The rest of the RAM is for its recurrent state. */
export function savableBytes(memory: MemoryPlan): number {
  return 0.9 * spareRam(memory);
}

/** What one optional use may take of a pool of memory. */
export function spareOf({ free, bytes }: Need): number {
  return Math.min(SPARE.most, SPARE.share * (free - bytes));
}

/**
 * The tokens of a batch while any request is decoding: the device's prompt tokens, and one for each stream. They stay
 * within its usual micro-batch, since a few tokens more would cost each product a whole further tile.
 */
export function busyBatchSize(profile: DeviceProfile, parallel: number): number {
  return Math.min(profile.batchSize, profile.busyBatchSize + parallel);
}

/** The slots that hold requests and cached prompts. A unified pool has one more, which is scratch. */
export function conversationSlots({ slots, unifiedKv }: ContextOptions): number {
  return unifiedKv === false ? slots : slots - 1;
}

/** llama.cpp splits a batch of several sequences again, into sizes that are on no ladder. */
export function sequencesPerBatch(profile: DeviceProfile): number {
  return profile.shapes?.kind === "exact" ? 1 : (profile.sequencesPerBatch ?? Infinity);
}

/** The most that one batch takes. An input that is longer than `tokens` gets a batch of its own. */
export interface Packing {
  inputs: number;
  tokens: number;
}

/** How many inputs share a batch of an embedding model. A GPU needs a whole micro-batch to be busy. */
export function packingOf(spec: LoadSpec): Packing {
  const { profile } = spec.target;
  const tokens = Math.min(microBatchOf(spec), profile.library ? Infinity : CPU_PACKED_TOKENS);
  return { inputs: Math.min(EMBEDDING_SLOTS, sequencesPerBatch(profile)), tokens };
}

/** The longest sequence that the model can make sense of. With RoPE overridden, that is the user's call. */
export function usableLength({ settings }: LoadSpec, model: NativeModelFacts): number {
  const { scaling, frequencyBase, frequencyScale } = settings.rope;
  const stretched = (scaling ?? frequencyBase ?? frequencyScale) !== undefined && scaling !== "none";
  return stretched || model.trainedContext === 0 ? LONGEST_CONTEXT : model.trainedContext;
}

/** llama.cpp aborts unless a batch is longer than the tokens that a recurrent state keeps together for a rollback. */
export function leastBatchSize(draftTokens: number): number {
  return draftTokens > 0 ? draftTokens + 2 : 1;
}

function offloadsAll({ settings, target, model }: LoadSpec): boolean {
  const { gpuLayers = Infinity, tensorOverrides } = settings;
  return target.profile.shapes !== undefined && gpuLayers > model.layers && tensorOverrides.length === 0;
}

/** Whether a slot can go back to an earlier position only by way of a checkpoint. */
export function needsCheckpoints(model: NativeModelFacts): boolean {
  return model.recurrent || model.slidingWindow > 0;
}
