import type { Rendering } from "../native/protocol.ts";
import type { InlineReasoning } from "../reply/answer-stops.ts";

/** Whether the prompt ends inside a block of reasoning. */
export function opensReasoning({ generationPrompt, reasoningStart, reasoningEnds }: Rendering): boolean {
  const start = reasoningStart === "" ? -1 : generationPrompt.lastIndexOf(reasoningStart);
  return start >= 0 && reasoningEnds.every((end) => end === "" || generationPrompt.lastIndexOf(end) < start);
}

/** The tags that mark reasoning when it is left in the content, if the template has any. */
export function inlineReasoning(rendering: Rendering): InlineReasoning | undefined {
  const ends = rendering.reasoningEnds.filter(Boolean);
  if (rendering.reasoningStart === "" || ends.length === 0) return undefined;
  return { start: opensReasoning(rendering) ? "" : rendering.reasoningStart, ends };
}
