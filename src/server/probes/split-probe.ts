import type { Sampled } from "../../common/inference/generation.ts";
import { contentKey } from "../../common/support/hash.ts";
import { handOver, nextToken, type Pair } from "../placement/hand-over.ts";
import { nameOf } from "../supervisor/process.ts";

/** The prompt cache's blocks are this long, and less cannot be handed over. */
const LEAST_TOKENS = 128;

/**
 * The prediction after each of this many further tokens is compared, since a wrong state often gives a single one that
 * is nearly right. They repeat the text's start, so a model must look back.
 */
const TAIL_TOKENS = 16;

const COMPARED = { tokens: 5, among: 40 };

/** Two sound devices differ by hundredths, and a wrong state by whole units. */
const TOLERANCE = 0.25;

type Alternatives = NonNullable<Sampled["alternatives"]>;

/**
 * Throws unless the decoder predicts the same from the source's state as from its own. Returns the mean difference of
 * the likeliest tokens' log-probabilities.
 */
export async function probeSplit(pair: Pair, batch: number, signal: AbortSignal): Promise<number> {
  const { source, decoder } = pair;
  const length = batch * Math.ceil(LEAST_TOKENS / batch);
  if (length + TAIL_TOKENS >= decoder.facts.contextSize) throw new Error("the context is shorter than one micro-batch");
  // The text is fixed, so that every start gives the same verdict. New salts keep any cache from answering for it.
  const text = Array.from({ length }, (_, index) => contentKey(`${index}`).slice(0, 8)).join(" ");
  const tokens = (await decoder.tokenize([{ kind: "text", text, special: false }], true)).tokens.slice(0, length);
  const [splitSalt, ownSalt] = [crypto.randomUUID(), crypto.randomUUID()];
  const prefix = { tokens, cacheSalt: splitSalt };
  const lack = await decoder.call("lack", prefix);
  if (!lack) throw new Error("state moves through the prompt cache, which is off with these flags");
  const handed = await handOver(pair, prefix, lack, signal);

  const prompts = Array.from({ length: TAIL_TOKENS }, (_, index) => [...tokens, ...tokens.slice(1, 2 + index)]);
  const split: Alternatives[] = [];
  for (const prompt of prompts) {
    const next = await nextToken(decoder, prompt, signal, { logprobs: COMPARED.among, cacheSalt: splitSalt });
    if (next.cachedTokens < handed)
      throw new Error(`${nameOf(decoder.target)} cannot read the state that ${nameOf(source.target)} writes`);
    split.push(next.alternatives);
  }
  let difference = 0;
  for (const [index, prompt] of prompts.entries()) {
    const own = await nextToken(decoder, prompt, signal, { logprobs: COMPARED.tokens, cacheSalt: ownSalt });
    difference += distance(own.alternatives, split[index] ?? []) / prompts.length;
  }
  if (difference <= TOLERANCE) return difference;
  throw new Error(`the two devices disagree, by ${difference.toFixed(2)} in log-probability`);
}

/** The mean difference in log-probability, weighted by how likely the reference finds each token. */
function distance(reference: Alternatives, others: Alternatives): number {
  let [sum, weight] = [0, 0];
  for (const { token, logprob } of reference) {
    const other = others.find((each) => each.token === token) ?? others.at(-1);
    sum += Math.exp(logprob) * Math.abs(logprob - (other?.logprob ?? Number.NaN));
    weight += Math.exp(logprob);
  }
  return sum / weight;
}
