import type { Rendering } from "../native/protocol.ts";

/** Whether the prompt ends inside a block of reasoning. */
export function opensReasoning({ generationPrompt, reasoningStart, reasoningEnds }: Rendering): boolean {
  const start = reasoningStart === "" ? -1 : generationPrompt.lastIndexOf(reasoningStart);
  return start >= 0 && reasoningEnds.every((end) => end === "" || generationPrompt.lastIndexOf(end) < start);
}
