// What it means for two computations to agree. The measure depends on what a probe can see of them: the raw output of
// one operation, a model's whole logits, or only the likeliest tokens that a running server reports.
import { Comparison } from "../../common/inference/comparison.ts";
import { ALLOWED_ERROR, relativeError } from "../kernels/operations.ts";

const TOLERANCES = {
  /** The relative error of one operation's output. */
  operation: ALLOWED_ERROR,
  /** The same against the CPU, which rounds its inputs to 8 bits. That alone takes half of the usual tolerance. */
  cpu: 4 * ALLOWED_ERROR,
  /** Rounding on a sound backend costs thousandths of KL divergence, and four-bit activations cost hundredths. */
  klDivergence: 0.1,
  sameTopToken: 0.7,
  /** At a divergence this small, the top token can differ only where two were nearly tied. */
  negligibleDivergence: 0.01,
  /** Four-bit activations are coarse, so a result need only be this many times nearer the right logits than the wrong. */
  nearer: 3,
  /** A mean difference in log-probability. Two sound devices differ by hundredths, and a wrong state by whole units. */
  meanLogprob: 0.25,
  /** The difference at a single token, which is tenths between sound devices on a quantized model. */
  logprob: 0.5,
};

/** Compares the outputs of one operation. A value that is not finite fails. */
export function compareOutputs(values: Float32Array, reference: Float32Array, tolerance: "operation" | "cpu") {
  const error = relativeError(values, reference);
  return { error, passed: error <= TOLERANCES[tolerance] };
}

/** Compares each sequence's logits with the reference's. Each holds `rows` predictions. */
export function compareLogits(logits: Float32Array[], reference: Float32Array[], rows: number) {
  const comparison = new Comparison();
  // Only perplexity depends on the tokens that really follow, and it is not used here.
  const next = new Array<number>(rows).fill(0);
  for (const [index, each] of logits.entries()) comparison.add(each, reference[index] ?? new Float32Array(), next);
  const { klDivergence, sameTopToken } = comparison.result();
  const close = klDivergence <= TOLERANCES.klDivergence && sameTopToken >= TOLERANCES.sameTopToken;
  return { klDivergence, sameTopToken, passed: close || klDivergence <= TOLERANCES.negligibleDivergence };
}

/** Whether every prediction is clearly nearer the right logits than the wrong ones. Each array is one prediction. */
export function isNearer(logits: Float32Array[], right: Float32Array[], wrong: Float32Array[]): boolean {
  return logits.every((row, index) => {
    const from = (reference: Float32Array[]) => compareLogits([row], reference.slice(index), 1).klDivergence;
    return TOLERANCES.nearer * from(right) < from(wrong);
  });
}

/** The likeliest tokens of one prediction, the likeliest first. */
export type TopTokens = { token: number; logprob: number }[];

/**
 * Compares predictions that were made after the same prompts. The difference is the mean one in log-probability, with
 * each token weighted by how likely the reference finds it.
 */
export function compareTopTokens(predictions: TopTokens[], reference: TopTokens[]) {
  let difference = 0;
  for (const [index, expected] of reference.entries()) {
    const actual = predictions[index] ?? [];
    let [sum, weight] = [0, 0];
    for (const { token, logprob } of expected) {
      // A token that is not listed is at most as likely as the last one that is.
      const other = actual.find((each) => each.token === token) ?? actual.at(-1);
      sum += Math.exp(logprob) * Math.abs(logprob - (other?.logprob ?? Number.NaN));
      weight += Math.exp(logprob);
    }
    difference += sum / weight / reference.length;
  }
  return { difference, passed: difference <= TOLERANCES.meanLogprob };
}

/**
 * The index of the first token at which two greedy replies disagree, if there is one. They may part where the
 * reference's two likeliest tokens are nearly tied, and what follows that cannot be compared.
 */
export function firstDisagreement(reply: TopTokens[], reference: TopTokens[]): number | undefined {
  for (const [index, [best, second]] of reference.entries()) {
    const [chosen] = reply[index] ?? [];
    const close = best && chosen && Math.abs(chosen.logprob - best.logprob) <= TOLERANCES.logprob;
    if (close && chosen.token === best.token) continue;
    return close && second && best.logprob - second.logprob <= TOLERANCES.logprob ? undefined : index;
  }
  return undefined;
}
