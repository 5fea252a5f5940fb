import { Comparison } from "../../common/inference/comparison.ts";
import { COMPARED_TOKENS } from "./predictions.ts";

/** Sound backends round differently, which costs thousandths, and four-bit activations hundredths. A fault costs more. */
const LIMITS = { klDivergence: 0.1, sameTopToken: 0.7 };

/** At a divergence this small, another top token can only be one that was all but tied. */
const NEGLIGIBLE_DIVERGENCE = 0.01;

/** The device's predictions against the CPU's on one kind of prompt. */
export interface Agreement {
  prompt: "short" | "long";
  parallel: boolean;
  /** Whether the pool also held a long prompt that had no part in the batches. Attention may take another kernel then. */
  crowded: boolean;
  promptTokens: number;
  klDivergence: number;
  sameTopToken: number;
  passed: boolean;
}

/** Judges each sequence's logits against the reference's. */
export function agreement(rows: Float32Array[], reference: Float32Array[]) {
  const comparison = new Comparison();
  // The tokens that really follow matter to perplexity alone.
  const next = new Array<number>(COMPARED_TOKENS).fill(0);
  for (const [index, logits] of rows.entries()) comparison.add(logits, reference[index] ?? new Float32Array(), next);
  const { klDivergence, sameTopToken } = comparison.result();
  const close = klDivergence <= LIMITS.klDivergence && sameTopToken >= LIMITS.sameTopToken;
  return { klDivergence, sameTopToken, passed: close || klDivergence <= NEGLIGIBLE_DIVERGENCE };
}

/** How the prompts were computed, in words. */
export function circumstanceOf({ parallel, crowded }: Agreement): string {
  if (crowded) return "beside a long one";
  return parallel ? "in parallel" : "alone";
}
