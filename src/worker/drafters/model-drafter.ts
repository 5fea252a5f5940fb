import type { DraftedContext } from "../../runtime/draft/drafted-context.ts";
import { wholeDrafts } from "../drafting/fixed.ts";
import type { DraftingModel } from "../drafting/model-source.ts";

/** A drafter's prompt kernels are warmed with this many tokens. */
const REHEARSED_TOKENS = 64;

/** A sequence with no rare token, so that an MTP head is timed with the trimmed vocabulary that it has for most text. */
const COMMON_TEXT = [1];

/** A drafter's context as the policy sees it. */
export function draftingModel(context: DraftedContext): DraftingModel {
  const { type, maxTokens, minProbability = 0 } = context.options;
  const common = { maxTokens, canDraft: context.canDraft.bind(context) };
  if (context.isStepwise) {
    return { ...common, works: "stepwise", minConfidence: minProbability, next: context.next.bind(context) };
  }
  const works = type === "draft-simple" || type === "draft-mtp" ? "chained" : "block";
  return { ...common, works, propose: context.propose.bind(context) };
}

/** Runs a prompt, a draft and its check through an empty slot, and empties it again. */
export function rehearseDrafter(context: DraftedContext): void {
  const position = rehearsePrompt(context);
  const draft = draftOnce(context, position, Math.min(context.options.maxTokens, position - 1));
  context.rehearse({ slot: 0, position, tokens: [1, ...draft], rows: 1 + draft.length });
  context.trim(0, 0);
}

/** The milliseconds of a drafter's pass over an empty slot, and how many tokens that pass has. */
export function timeDrafter(context: DraftedContext): { milliseconds: number; tokens: number } {
  const position = rehearsePrompt(context);
  // The first builds the graph, and waits for the prompt.
  const times = [0, 1, 2].map((run) => {
    const began = performance.now();
    draftOnce(context, position + (context.isStepwise ? run : 0), 1, COMMON_TEXT);
    return performance.now() - began;
  });
  context.trim(0, 0);
  const tokens = draftingModel(context).works === "block" ? context.options.maxTokens + 1 : 1;
  return { milliseconds: Math.min(...times), tokens };
}

function rehearsePrompt(context: DraftedContext): number {
  const length = Math.min(REHEARSED_TOKENS, context.target.facts.batchSize);
  context.rehearse({ slot: 0, position: 0, tokens: Array(length).fill(1), rows: 1 });
  return length;
}

function draftOnce(context: DraftedContext, position: number, most: number, tokens?: number[]): number[] {
  return wholeDrafts(draftingModel(context), [{ slot: 0, position, token: 1, most, tokens }]).flat();
}
