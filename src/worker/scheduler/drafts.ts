import { onLadder } from "./chunks.ts";
import type { Sequence } from "./sequence.ts";
import type { Draft, DraftRoom, Limits, StepPlan } from "./types.ts";

/** What drafts may add, within `spareCells`, to a batch of `tokens` that has a token of each of the `decoding`. */
export function draftRoom(
  decoding: readonly Sequence[],
  tokens: number,
  limits: Limits,
  spareCells: number,
): DraftRoom | undefined {
  const promptTokens = tokens - decoding.length;
  // A prompt fills a busy batch, so beside one drafts go on top of that.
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

/** The drafts of requests whose tokens are known beforehand, if any is served. The oldest take what they can. */
export function dictatedDrafts({ tips, budget }: DraftRoom): Draft[] | undefined {
  if (!tips.some(({ request }) => request.dictated)) return undefined;
  let left = budget;
  return tips.map(({ request, tokens, most }) => {
    const draft = request.dictated?.slice(tokens.length, tokens.length + Math.min(left, most)) ?? [];
    left -= draft.length;
    return { tokens: draft };
  });
}
