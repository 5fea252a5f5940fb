import type { Prompt } from "./generation.ts";

/** A prompt with other tokens put before it. */
export function precededBy(tokens: number[], prompt: Prompt): Prompt {
  if (tokens.length === 0) return prompt;
  const images = prompt.images.map((image) => ({ ...image, start: image.start + tokens.length }));
  return { tokens: tokens.concat(prompt.tokens), images };
}
