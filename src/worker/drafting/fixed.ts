import type { Draft, DraftRoom } from "../scheduler/types.ts";
import type { DraftingModel, DraftRequest } from "./model-source.ts";

/**
 * A drafting model's longest drafts, whether or not they pay. The budget is split evenly, and the oldest get the
 * remainder.
 */
export function fixedDrafts(model: DraftingModel, room: DraftRoom): Draft[] {
  const ready = room.tips.filter(({ slot, position }) => model.canDraft(slot, position));
  const starts = ready
    .map(({ slot, position, tokens, most }, index) => {
      const allowance = Math.ceil((room.budget - index) / ready.length);
      return { slot, position, token: tokens.at(-1) ?? 0, tokens, most: Math.min(model.maxTokens, allowance, most) };
    })
    .filter(({ most }) => most > 0);
  const drafts = starts.length > 0 ? wholeDrafts(model, starts) : [];
  return room.tips.map(({ slot }) => ({ tokens: drafts[starts.findIndex((start) => start.slot === slot)] ?? [] }));
}

/** Drafts up to `most` tokens after each start, with a drafting model of any kind. */
export function wholeDrafts(model: DraftingModel, starts: DraftRequest[]): number[][] {
  if (model.works !== "stepwise") return model.propose(starts);
  const all = starts.map((start) => ({ ...start, draft: [] as number[] }));
  for (let going = all; going.length > 0; ) {
    const next = model.next(
      going.map(({ slot, position, token, draft }) => ({
        slot,
        position: position + draft.length,
        token: draft.at(-1) ?? token,
      })),
    );
    going = going.filter(({ draft, most }, index) => {
      const { token = -1, confidence = 0 } = next[index] ?? {};
      return token >= 0 && confidence >= model.minConfidence && draft.push(token) < most;
    });
  }
  return all.map(({ draft }) => draft);
}
