// How many checkpoints a model keeps, and where. Each conversation in the pool needs one for its next turn.
import { isComfortable, type MemoryPlan } from "../../models/fit.ts";
import type { MemoryUse } from "../../runtime/memory/memory.ts";
import { CHECKPOINT_PERIOD, SHARED_PERIOD } from "../scheduler/marks.ts";
import { MOST_SLOTS, spareOf } from "./sizing.ts";

/** More checkpoints than this gain little. The limit is passed only to give each conversation one. */
const MOST_CHECKPOINTS = 64;

/** Checkpoints for a conversation's first turn and its last two, where a later prompt most likely departs from it. */
const FOR_EACH_CONVERSATION = 3;

/** About how long an agent's instructions and tools are, over which checkpoints lie closer together. */
const SHARED_START = 16_384;

export interface CheckpointNeeds {
  /** The slots that can hold a conversation. */
  conversations: number;
  /** The size of one checkpoint, if the runtime can tell. */
  bytes?: number;
}

/** What checkpoints that are copied to RAM take at least. */
export function copiedCheckpointsUse({ conversations, bytes = 0 }: CheckpointNeeds): MemoryUse {
  return { device: "CPU", weights: 0, kv: conversations * bytes, scratch: 0 };
}

/** How many checkpoints are copied to RAM: those that the plan has counted, and more from `spareBytes`. */
export function copiedCheckpoints({ conversations, bytes }: CheckpointNeeds, spareBytes: number): number {
  const further = bytes ? Math.floor(spareBytes / bytes) : conversations;
  return Math.max(conversations, Math.min(MOST_CHECKPOINTS, conversations + further));
}

/**
 * Moves the checkpoints to slots of their own on the device, if the plan leaves room for one for each conversation. The
 * context is chosen before this, so they never cost any of it.
 */
export function withCheckpointSlots(
  plan: MemoryPlan,
  { conversations, bytes = 0 }: CheckpointNeeds,
  planWith: (checkpointSlots: number) => MemoryPlan,
): { memory: MemoryPlan; checkpointSlots?: number } {
  // One slot is scratch.
  const unusedIds = MOST_SLOTS - conversations - 1;
  const periodic = plan.contextSize / CHECKPOINT_PERIOD + Math.min(plan.contextSize, SHARED_START) / SHARED_PERIOD;
  const useful = FOR_EACH_CONVERSATION * conversations + Math.floor(periodic);
  const affordable = Math.floor(Math.min(...plan.needs.map(spareOf)) / Math.max(bytes, 1));
  const wanted = Math.max(conversations, Math.min(MOST_CHECKPOINTS, unusedIds, useful, affordable));
  for (const checkpointSlots of new Set(wanted <= unusedIds ? [wanted, conversations] : [])) {
    const memory = planWith(checkpointSlots);
    if (isComfortable(memory)) return { memory, checkpointSlots };
  }
  return { memory: plan };
}
