import { onLadder } from "./chunks.ts";
import type { Sequence } from "./sequence.ts";
import type { DraftRoom, Limits, StepPlan } from "./types.ts";

/** Proposes, from the tokens alone, more that a step can verify at little extra cost. */
export interface Drafter {
  /** A draft for each sequence, in order. Together they hold at most `budget`, and each less than its `room`. */
  propose(decoding: readonly Sequence[], budget: number): number[][];
}

/** What drafts may add to a batch of the `served` sequences, within `spareCells`. A batch with a prompt takes none. */
export function draftRoom(served: readonly Sequence[], limits: Limits, spareCells: number): DraftRoom | undefined {
  const budget = Math.min(limits.busyBatchSize - served.length, spareCells, limits.draftTokens);
  if (budget <= 0 || served.length === 0 || served.some(({ gap }) => gap > 1)) return undefined;
  const tips = served.map(({ slot, position, tokens, room }) => ({
    slot,
    position,
    token: tokens.at(-1) ?? 0,
    most: room - 1,
  }));
  return { budget, tips };
}

/** The plan with its room for drafts filled. `drafts` are in the order of the room's tips. */
export function withDrafts({ draftRoom, ...plan }: StepPlan, drafts: readonly number[][], limits: Limits): StepPlan {
  const chunks = plan.chunks.map((chunk) => {
    const offered = drafts[draftRoom?.tips.findIndex(({ slot }) => slot === chunk.slot) ?? -1] ?? [];
    const draft = offered.slice(0, onLadder(1 + offered.length, limits) - 1);
    return { ...chunk, tokens: chunk.tokens.concat(draft), draftCount: draft.length };
  });
  return { ...plan, chunks };
}

/** The drafts of requests whose tokens are known beforehand, if any is served. The oldest take what they can. */
export function dictatedDrafts(served: readonly Sequence[], budget: number): number[][] | undefined {
  if (!served.some(({ request }) => request.dictated)) return undefined;
  let left = budget;
  return served.map(({ request, tokens, room }) => {
    const draft = request.dictated?.slice(tokens.length, tokens.length + Math.min(left, room - 1)) ?? [];
    left -= draft.length;
    return draft;
  });
}
