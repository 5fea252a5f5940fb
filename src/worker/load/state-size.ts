import { totalOf } from "../../models/fit.ts";
import type { ContextFacts, ContextOptions } from "../../runtime/core/context.ts";
import type { MemoryUse } from "../../runtime/memory/memory.ts";

export interface StateFacts {
  /** The size of one slot's recurrent state and window. */
  bytes: number;
  replaysDrafts: boolean;
  sharesCheckpoints: boolean;
}

/** Finds the size from what more slots add to a context. `dryRun` makes one that allocates nothing. */
export function measureState(
  options: ContextOptions,
  slidingWindow: number,
  dryRun: (options: ContextOptions) => { facts: ContextFacts; uses: MemoryUse[] },
): StateFacts {
  // llama.cpp rounds the windows' cells up, and keeps no more of them than the context has.
  const added = 8;
  const cells = (1 + added) * slidingWindow + options.batchSize + options.cells;
  const withSlots = (slots: number) => dryRun({ ...options, cells, slots, unifiedKv: true });
  const [few, many] = [withSlots(1), withSlots(1 + added)];
  const bytes = (totalOf(many.uses, "kv") - totalOf(few.uses, "kv")) / added;
  // Neither of these holds with a pool for each slot.
  const { replaysDrafts = false, sharesCheckpoints = false } = options.unifiedKv === false ? {} : few.facts;
  return { bytes, replaysDrafts, sharesCheckpoints };
}
