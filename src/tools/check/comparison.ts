/** The device's predictions against the CPU's on one kind of prompt. */
export interface PromptComparison {
  prompt: "short" | "long";
  parallel: boolean;
  /** Whether the pool also held a long prompt that had no part in the batches. Attention may take another kernel then. */
  crowded: boolean;
  promptTokens: number;
  klDivergence: number;
  sameTopToken: number;
  passed: boolean;
}

/** How the prompts were computed, in words. */
export function circumstanceOf({ parallel, crowded }: PromptComparison): string {
  if (crowded) return "beside a long one";
  return parallel ? "in parallel" : "alone";
}
