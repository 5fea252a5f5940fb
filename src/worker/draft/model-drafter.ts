import type { DraftedContext } from "../../runtime/draft/drafted-context.ts";
import type { Drafter } from "../../scheduler/chunks.ts";
import type { Sequence } from "../../scheduler/sequence.ts";

/** A drafter's prompt kernels are warmed with this many tokens. */
const REHEARSED_TOKENS = 64;

/** Drafts with a model. The sequences share the budget evenly, and the oldest get what is left over. */
export class ModelDrafter implements Drafter {
  constructor(private readonly context: DraftedContext) {}

  propose(decoding: readonly Sequence[], budget: number): number[][] {
    const { context } = this;
    const ready = decoding.filter(({ slot, position }) => context.canDraft(slot, position));
    const tips = ready
      .map(({ slot, position, tokens, room }, index) => {
        const share = Math.ceil((budget - index) / ready.length);
        return {
          slot,
          position,
          token: tokens.at(-1) ?? 0,
          most: Math.min(context.options.maxTokens, share, room - 1),
        };
      })
      .filter(({ most }) => most > 0);
    const drafts = tips.length > 0 ? context.propose(tips) : [];
    return decoding.map(({ slot }) => drafts[tips.findIndex((tip) => tip.slot === slot)] ?? []);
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
