import type { Usage } from "../../chat/types.ts";
import type { Outcome } from "./transcript.ts";

type Cost = Exclude<keyof Usage, "processedTokens" | "partedAt" | "partedIn">;

/** The cost of several choices. Each run of `copies` choices shares a prompt, which counts once. */
export function totalUsage(outcomes: Outcome[], copies = 1): Usage {
  const all = outcomes.map(({ usage }) => usage);
  const prompts = all.filter((_, choice) => choice % copies === 0);
  const sum = (usages: Usage[], field: Cost) => usages.reduce((total, usage) => total + (usage[field] ?? 0), 0);
  const longest = (field: Cost) => Math.max(...all.map((usage) => usage[field] ?? 0));
  return {
    promptTokens: sum(prompts, "promptTokens"),
    cachedTokens: sum(prompts, "cachedTokens"),
    generatedTokens: sum(all, "generatedTokens"),
    reasoningTokens: sum(all, "reasoningTokens"),
    draftedTokens: sum(all, "draftedTokens"),
    acceptedDraftTokens: sum(all, "acceptedDraftTokens"),
    acceptedPredictionTokens: sum(all, "acceptedPredictionTokens"),
    rejectedPredictionTokens: sum(all, "rejectedPredictionTokens"),
    closedLoops: sum(all, "closedLoops"),
    promptMs: longest("promptMs"),
    generationMs: longest("generationMs"),
    partedAt: all[0]?.partedAt,
    partedIn: all[0]?.partedIn,
  };
}

/** llama-server's `timings`, and why the cache missed. Every field that is there is a finite number, which Lemonade depends on. */
export function timingsOf(usage: Usage) {
  const ratio = (dividend: number, divisor: number) => (divisor > 0 ? dividend / divisor : 0);
  const computed = usage.promptTokens - usage.cachedTokens;
  // The first token comes with the prompt, so its time is not in `generationMs`.
  const timed = Math.max(usage.generatedTokens - 1, 0);
  return {
    cache_n: usage.cachedTokens,
    cache_parted_n: usage.partedAt,
    cache_parted_message: usage.partedIn?.message,
    cache_parted_tool: usage.partedIn?.tool,
    prompt_n: computed,
    prompt_ms: usage.promptMs,
    prompt_per_token_ms: ratio(usage.promptMs, computed),
    prompt_per_second: ratio(computed * 1000, usage.promptMs),
    predicted_n: usage.generatedTokens,
    predicted_ms: usage.generationMs,
    predicted_per_token_ms: ratio(usage.generationMs, timed),
    predicted_per_second: ratio(timed * 1000, usage.generationMs),
    draft_n: usage.draftedTokens,
    draft_n_accepted: usage.acceptedDraftTokens,
    reasoning_loops_closed: usage.closedLoops || undefined,
  };
}
