import { MiB } from "../../common/support/units.ts";
import { isComfortable, type MemoryPlan, totalOf } from "../../models/fit.ts";
import type { MemoryUse } from "../../runtime/memory/memory.ts";
import { DRAFT_ROWS } from "../load/sizing.ts";

/** The memory for taking drafts back may be this fraction of the weights' size, or `least` for a small model. */
const BUDGET = { share: 0.25, least: 256 * MiB };

/** A copy of the state for each token also costs time in every step, which a log of the tokens' inputs does not. */
const MOST_TOKENS = { copies: 15, log: DRAFT_ROWS };

interface Question {
  /** What the plan has already. */
  least?: number;
  most: number;
  /** Whether the model replays the accepted tokens from a log. If not, each slot keeps a copy of its state a token. */
  replays: boolean;
  /** The model's own memory, and the whole plan, with so many tokens. */
  usesWith(tokens: number): MemoryUse[];
  planWith(tokens: number): MemoryPlan;
}

/** Lets a recurrent model take back as many tokens as the budget and the memory that its plan leaves allow. */
export function withRollback(plan: MemoryPlan, question: Question): { memory: MemoryPlan; rollback?: number } {
  const { least, replays, usesWith, planWith } = question;
  const most = Math.min(question.most, MOST_TOKENS[replays ? "log" : "copies"]);
  // llama.cpp keeps no copies for an architecture that it cannot roll back.
  const bytesEach = (totalOf(usesWith(most), "kv") - totalOf(usesWith(0), "kv")) / most;
  const budget = Math.max(BUDGET.least, BUDGET.share * totalOf(plan.uses, "weights"));
  const affordable = bytesEach > 0 ? Math.min(most, Math.floor(budget / bytesEach)) : 0;
  for (let rollback = affordable; rollback > (least ?? 0); rollback >>= 1) {
    const memory = planWith(rollback);
    if (isComfortable(memory)) return { memory, rollback };
  }
  return { memory: plan, rollback: least };
}
