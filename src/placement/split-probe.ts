import { nameOf } from "../supervisor/process.ts";
import { handOver, nextToken, type Pair } from "./hand-over.ts";

/** The prompt cache's blocks are this long, and less cannot be handed over. */
const LEAST_TOKENS = 128;

/** The decoder computes this much after the handed state. It repeats the text's start, so a model must look back. */
const TAIL_TOKENS = 16;

const COMPARED = { tokens: 5, among: 40 };

/** Two sound devices differ by hundredths, and a wrong state by whole units. */
const TOLERANCE = 0.25;

/**
 * Throws unless the decoder predicts the same from the source's state as from its own. Returns the mean difference of
 * the likeliest tokens' log-probabilities.
 */
export async function probeSplit(pair: Pair, batch: number, signal: AbortSignal): Promise<number> {
  const { source, decoder } = pair;
  const length = batch * Math.ceil(LEAST_TOKENS / batch);
  if (length + TAIL_TOKENS >= decoder.facts.contextSize) throw new Error("the context is shorter than one micro-batch");
  // New text each time, so that no cache can answer for either device.
  const text = Array.from({ length: Math.ceil(length / 4) }, () => crypto.randomUUID()).join(" ");
  const tokens = (await decoder.tokenize([{ kind: "text", text, special: false }], true)).tokens.slice(0, length);
  const lack = await decoder.call("lack", { tokens });
  if (!lack) throw new Error("state moves through the prompt cache, which --cache-ram 0 or --no-kv-unified turns off");
  const handed = await handOver(pair, { tokens }, lack, signal);

  const prompt = [...tokens, ...tokens.slice(1, 1 + TAIL_TOKENS)];
  const split = await nextToken(decoder, prompt, signal, { logprobs: COMPARED.among });
  if (split.cachedTokens < handed)
    throw new Error(`${nameOf(decoder.target)} cannot read the state that ${nameOf(source.target)} writes`);
  const own = await nextToken(decoder, prompt, signal, { logprobs: COMPARED.tokens, cachePrompt: false });

  let [sum, weight] = [0, 0];
  for (const { token, logprob } of own.alternatives) {
    const other = split.alternatives.find((each) => each.token === token) ?? split.alternatives.at(-1);
    sum += Math.exp(logprob) * Math.abs(logprob - (other?.logprob ?? Number.NaN));
    weight += Math.exp(logprob);
  }
  const difference = sum / weight;
  if (difference <= TOLERANCE) return difference;
  throw new Error(`the two devices disagree, by ${difference.toFixed(2)} in log-probability`);
}
