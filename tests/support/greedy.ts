import { expect } from "bun:test";

/** How far batching alone moves a generated model's log-probabilities. */
export const TOLERANCE = 0.05;

/** A greedy reply: for each token, the two likeliest, of which the first was chosen. */
export type Steps = { token: string; logprob: number }[][];

/** The steps in OpenAI's `logprobs.content` or llama-server's `completion_probabilities`. */
export function stepsOf(content: { top_logprobs: Steps[number] }[]): Steps {
  return content.map(({ top_logprobs }) => top_logprobs);
}

/** Two replies agree if they are alike in their numbers, and part only where the reference is all but tied. */
export function expectAgreement(actual: Steps, reference: Steps, tolerance = TOLERANCE): void {
  expect(reference.length).toBeGreaterThan(0);
  for (const [index, [best, second]] of reference.entries()) {
    const [chosen] = actual[index];
    expect(Math.abs(chosen.logprob - best.logprob), `the log-probability of token ${index}`).toBeLessThan(tolerance);
    if (chosen.token === best.token) continue;
    expect(best.logprob - second.logprob, `the lead of token ${index}, which differs`).toBeLessThan(2 * tolerance);
    return;
  }
  expect(actual).toHaveLength(reference.length);
}
