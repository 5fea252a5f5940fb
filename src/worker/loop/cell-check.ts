import type { Context } from "../../runtime/core/context.ts";
import type { Scheduler } from "../scheduler/scheduler.ts";

/**
 * Throws if a slot does not end in llama.cpp where the scheduler has counted that it does. Later requests would then be
 * computed from the wrong cells, or find the pool full, so the worker has to be replaced.
 *
 * llama.cpp's public API has no count of cells, and gives only the range of a slot's positions. Call this only while
 * the scheduler has no plan: until then, rejected drafts and queued operations make the two differ.
 */
export function checkCells(scheduler: Pick<Scheduler, "slotEnds">, context: Pick<Context, "end" | "model">): void {
  const hasWindow = context.model.facts.slidingWindow > 0;
  for (const { slot, position } of scheduler.slotEnds()) {
    const actual = context.end(slot);
    // A chunked window, such as Llama 4's, needs none of its cells at the end of a chunk. Other slots may then take
    // them all.
    if (actual === position || (hasWindow && actual === 0)) continue;
    throw new Error(
      `the count of KV cells is wrong: slot ${slot} should end at position ${position}, and llama.cpp has it end at ${actual}`,
    );
  }
}
