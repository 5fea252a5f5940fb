import { isComfortable, type MemoryPlan } from "../../models/fit.ts";
import type { MemoryUse } from "../../runtime/memory/memory.ts";
import { MiB } from "../../support/units.ts";

/** The copies of a recurrent state take at most this share of the weights' size, or `least` for a small model. */
const BUDGET = { share: 0.25, least: 256 * MiB };

const MOST_TOKENS = 15;

interface Question {
  /** What the plan has already. */
  least?: number;
  most: number;
  /** The model's own memory, and the whole plan, with so many tokens. */
  usesWith(tokens: number): MemoryUse[];
  planWith(tokens: number): MemoryPlan;
}

/**
 * Lets a recurrent model take back as many tokens as the budget and the memory that its plan leaves allow. Each costs
 * one more copy of the state in every slot.
 */
export function withRollback(plan: MemoryPlan, { least, most, usesWith, planWith }: Question) {
  const total = (uses: MemoryUse[], field: "kv" | "weights") => uses.reduce((sum, use) => sum + use[field], 0);
  // llama.cpp keeps no copies for an architecture that it cannot roll back.
  const bytesEach = total(usesWith(1), "kv") - total(usesWith(0), "kv");
  const budget = Math.max(BUDGET.least, BUDGET.share * total(plan.uses, "weights"));
  const result = (memory: MemoryPlan, rollback?: number) => ({
    memory: { ...memory, rollbackBytes: bytesEach * (rollback ?? 0) },
    rollback,
  });
  const affordable = bytesEach > 0 ? Math.min(MOST_TOKENS, most, Math.floor(budget / bytesEach)) : 0;
  for (let tokens = affordable; tokens > (least ?? 0); tokens >>= 1) {
    const larger = planWith(tokens);
    if (isComfortable(larger)) return result(larger, tokens);
  }
  return result(plan, least);
}
