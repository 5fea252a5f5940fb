import type { Pool } from "./pool.ts";
import type { Limits, Padding, StepPlan } from "./types.ts";

/** The cost of a pass over the weights and of one more token in it, as the cells that attention reads in that time. */
const COST = { pass: 16_384, token: 4096 };

/**
 * Where each slot has a pool of its own, llama.cpp makes a pass over the weights for each run of consecutive slots in a
 * batch. So this fills the gaps between the runs, where that costs less than a pass.
 */
export function padded(plan: StepPlan, pool: Pool, { paddedSlotCells, batchSize }: Limits): StepPlan {
  const { chunks, transfer } = plan;
  // A transfer runs before the batch and moves the end of its slot, so padding there would be at the wrong position.
  if (paddedSlotCells === undefined || transfer || chunks.length < 2) return plan;
  const lengths = chunks.map(({ tokens }) => tokens.length);
  const length = Math.min(...lengths);
  let room = lengths.reduce((left, each) => left - each, batchSize);
  const padding: Padding[] = [];
  for (const [index, { slot: before }] of chunks.entries()) {
    const after = chunks[index + 1]?.slot ?? before + 1;
    const gap = Array.from({ length: after - before - 1 }, (_, offset) => before + 1 + offset);
    const cost = gap.reduce((sum, slot) => sum + length * COST.token + pool.length(slot), 0);
    const fits = gap.length * length <= room && gap.every((slot) => pool.length(slot) + length <= paddedSlotCells);
    if (cost > COST.pass || !fits) continue;
    room -= gap.length * length;
    padding.push(...gap.map((slot) => ({ slot, position: pool.end(slot), length })));
  }
  return { ...plan, padding: padding.length > 0 ? padding : undefined };
}
