// Without our paged attention, each token reads the whole KV pool. Conversations in one pool then slow each other, and
// a seed does not repeat its reply. So engine divides the context there, and gives each slot a pool of its own.
import { KV_PADDING } from "../common/inference/shapes.ts";
import type { LoadSpec } from "../common/protocol/load.ts";
import { type MemoryPlan, totalOf } from "./fit.ts";
import { hasPagedAttention, requiredSettings } from "./load-settings.ts";

/** With smaller pools than this, conversations slow each other little, and most would soon outgrow theirs. */
export const LEAST_SLOT_CELLS = 8192;

/** Joining the pools loads the model again, so a pool of engine's own choosing must hold an agent's first turns. */
const LEAST_UNASKED_CELLS = 24_576;

/** The pools may grow into this fraction of the memory that the model leaves free. */
const GROWTH_SHARE = 0.25;

/** Whether the spec leaves engine free to divide its context, as far as that shows before its memory is planned. */
export function mayDivide(spec: LoadSpec): boolean {
  const { target, limits, settings } = spec;
  const { unifiedKv, task, parallel } = requiredSettings(spec);
  // A device that compiles kernels can be warmed at depth only in one pool.
  if (hasPagedAttention(target) || target.profile.shapes || limits?.onePool) return false;
  if (unifiedKv !== undefined || task !== "generate" || parallel === 1) return false;
  return settings.contextSize === undefined || settings.contextSize / parallel >= leastCells(spec, Infinity);
}

/**
 * The cells of each slot's pool, if the context is to be divided. A size that the user gave is shared out. Otherwise each
 * slot gets as much of the whole context as memory allows, and no more than `savableBytes`, above which the pools would
 * be joined anyway.
 */
export function slotCellsOf(spec: LoadSpec, memory: MemoryPlan, savableBytes: number): number | undefined {
  if (!mayDivide(spec)) return undefined;
  const { contextSize, needs, uses } = memory;
  const { parallel } = spec.settings;
  const kvBytes = totalOf(uses, "kv");
  // A runtime that cannot report its KV cache gives no way to tell what a larger one would take.
  const grows = spec.settings.contextSize === undefined && kvBytes > 0;
  const affordable = needs.map(({ bytes, free, kv }) => (kv > 0 ? 1 + (GROWTH_SHARE * (free - bytes)) / kv : Infinity));
  const growth = grows ? Math.min(parallel, (parallel * savableBytes) / kvBytes, ...affordable) : 1;
  const cells = Math.floor((Math.max(1, growth) * contextSize) / parallel / KV_PADDING) * KV_PADDING;
  return cells >= leastCells(spec, contextSize) ? cells : undefined;
}

function leastCells({ settings }: LoadSpec, contextSize: number): number {
  return settings.divideContext ? LEAST_SLOT_CELLS : Math.min(LEAST_UNASKED_CELLS, contextSize);
}
