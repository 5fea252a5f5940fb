import { onLadder } from "./chunks.ts";
import type { Sequence } from "./sequence.ts";
import type { Draft, DraftRoom, Limits, StepPlan } from "./types.ts";

/** The room for drafts in a batch of so many `tokens`, which include one for each sequence that is `decoding`. */
export function draftRoom(
  decoding: readonly Sequence[],
  tokens: number,
  limits: Limits,
  spareCells: number,
): DraftRoom | undefined {
  const promptTokens = tokens - decoding.length;
  // A prompt fills the batch up to `busyBatchSize`, which would leave no room. So beside a prompt, drafts may exceed
  // that.
  const batchSize = promptTokens > 0 ? limits.batchSize : limits.busyBatchSize;
  const budget = Math.min(batchSize - tokens, spareCells, limits.draftTokens);
  if (budget <= 0 || decoding.length === 0) return undefined;
  const tips = decoding.map(({ request, tokens, slot, position, room }) => ({
    request,
    tokens,
    slot,
    position,
    most: room - 1,
  }));
  return { budget, promptTokens, tips };
}

/** The plan with its room for drafts filled. `drafts` are in the order of the room's tips. */
export function withDrafts({ draftRoom, ...plan }: StepPlan, drafts: readonly Draft[], limits: Limits): StepPlan {
  const chunks = plan.chunks.map((chunk) => {
    const draft = drafts[draftRoom?.tips.findIndex(({ slot }) => slot === chunk.slot) ?? -1];
    if (!draft) return chunk;
    const draftCount = onLadder(1 + draft.tokens.length, limits) - 1;
    const tokens = chunk.tokens.concat(draft.tokens.slice(0, draftCount));
    return { ...chunk, tokens, draftCount, predicted: Math.min(draft.predicted ?? 0, draftCount) };
  });
  return { ...plan, chunks };
}

/** If the step decodes a dictated reply, returns drafts from such replies. The oldest get the budget first. */
export function dictatedDrafts({ tips, budget }: DraftRoom): Draft[] | undefined {
  if (!tips.some(({ request }) => request.dictated)) return undefined;
  let left = budget;
  return tips.map(({ request, tokens, most }) => {
    const draft = request.dictated?.slice(tokens.length, tokens.length + Math.min(left, most)) ?? [];
    left -= draft.length;
    return { tokens: draft };
  });
}
