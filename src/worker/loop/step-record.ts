import type { Sampled } from "../../common/inference/generation.ts";
import type { StepReport } from "../../common/protocol/worker.ts";
import { cellsRestored } from "../scheduler/transfers.ts";
import type { Advance, StepPlan, StepResult } from "../scheduler/types.ts";

/** What one step did. */
export interface StepRecord {
  /** The plan as it was run, with its drafts. */
  plan: StepPlan;
  result: StepResult;
  /** The tokens that each chunk of the plan gave. */
  sampled: Sampled[][];
  advances: Advance[];
  /** It is 0 for a step that had neither a batch nor a transfer. */
  milliseconds: number;
  /** The progress of the requests that asked for it. */
  prompts: StepReport["prompts"];
  /** The scheduler's load after the step. */
  load: StepReport["load"];
  /** The id of the batch's shape, if its kernels were not known to be compiled. */
  coldShape?: string;
}

/** Is given the record of each step, before the front is told of the step. */
export interface StepObserver {
  afterStep(step: StepRecord): void;
}

/** What the front is told of a step. */
export function reportOf(step: StepRecord): StepReport {
  const { plan, result, sampled, advances, milliseconds, prompts, load } = step;
  const { admitted, preempted, transfer, chunks } = plan;
  const outputs = advances.flatMap(({ id, chunk, finished, cachedTokens, partedAt }) => {
    const tokens = sampled[chunk] ?? [];
    const { draftCount: draftedTokens = 0, predicted } = chunks[chunk] ?? {};
    return tokens.length > 0 ? { id, tokens, finished, cachedTokens, partedAt, draftedTokens, predicted } : [];
  });
  return {
    type: "step",
    milliseconds,
    admitted,
    preempted,
    outputs,
    prompts,
    restoredTokens: cellsRestored(transfer, result.restored),
    coldShape: step.coldShape !== undefined,
    tile: transfer?.kind === "span" ? { id: transfer.id, placed: result.transferred } : undefined,
    load,
  };
}
