import type { DraftedContext } from "../../runtime/draft/drafted-context.ts";
import type { DraftRoom } from "../../scheduler/types.ts";

/** A drafter's prompt kernels are warmed with this many tokens. */
const REHEARSED_TOKENS = 64;

/** Drafts with a model. The sequences share the budget evenly, and the oldest get what is left over. */
export class ModelDrafter {
  constructor(private readonly context: DraftedContext) {}

  /** A draft for each of the room's tips. */
  propose(room: DraftRoom): number[][] {
    const { context } = this;
    const ready = room.tips.filter(({ slot, position }) => context.canDraft(slot, position));
    const tips = ready
      .map((tip, index) => {
        const share = Math.ceil((room.budget - index) / ready.length);
        return { ...tip, most: Math.min(context.options.maxTokens, share, tip.most) };
      })
      .filter(({ most }) => most > 0);
    const drafts = tips.length > 0 ? context.propose(tips) : [];
    return room.tips.map(({ slot }) => drafts[tips.findIndex((tip) => tip.slot === slot)] ?? []);
  }
}

/** Runs a prompt, a draft and its check through an empty slot, and empties it again. */
export function rehearseDrafter(context: DraftedContext): void {
  const { batchSize } = context.target.facts;
  const most = Math.min(context.options.maxTokens, batchSize - 1, REHEARSED_TOKENS);
  const position = Math.min(REHEARSED_TOKENS, batchSize);
  context.rehearse({ slot: 0, position: 0, tokens: Array(position).fill(1), rows: 1 });
  const [draft = []] = context.propose([{ slot: 0, position, token: 1, most }]);
  context.rehearse({ slot: 0, position, tokens: [1, ...draft], rows: 1 + draft.length });
  context.trim(0, 0);
}
