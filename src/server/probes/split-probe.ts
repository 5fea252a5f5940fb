import { Type } from "@sinclair/typebox";
import { messageOf } from "../../common/support/errors.ts";
import { contentKey } from "../../common/support/hash.ts";
import { compareTopTokens, type TopTokens } from "../../runtime/probes/agreement.ts";
import { unopenedSite } from "../../runtime/probes/site.ts";
import { remember } from "../../runtime/probes/store.ts";
import type { Verdict } from "../../runtime/probes/verdict.ts";
import { handOver, nextToken, type Pair } from "../placement/hand-over.ts";
import { nameOf } from "../supervisor/process.ts";

/** The prompt cache's blocks are this long, and less than a block cannot be handed over. */
const LEAST_TOKENS = 128;

/**
 * This many predictions are compared, since a wrong state often gives a single one that is nearly right. The tokens
 * repeat the start of the text, so that the model has to look back at the state that was handed over.
 */
const TAIL_TOKENS = 16;

/** The decoder's own likeliest `tokens` are looked up `among` this many of those that the other state gives. */
const COMPARED = { tokens: 5, among: 40 };

/** The mean difference in log-probability, if the probe got as far as that. */
const Evidence = Type.Union([Type.Number(), Type.Null()]);

/**
 * Throws unless the decoder predicts the same from the source's state as from its own. Returns the mean difference in
 * log-probability. The result depends on the flags and the caches of the two running workers, so the probe runs at
 * every start, and its verdict is stored only for `engine devices` to list.
 */
export async function probeSplit(pair: Pair, batch: number, signal: AbortSignal): Promise<number> {
  const { source, decoder } = pair;
  const verdict = await run(pair, batch, signal).catch((error): Verdict<null> => {
    signal.throwIfAborted();
    return { result: "inconclusive", why: messageOf(error), evidence: null };
  });
  const name = `${source.facts.device} and ${decoder.facts.device}`;
  const site = { ...unopenedSite(source.target), device: { name, description: name } };
  const kind = [decoder.target.runtime.manifest.hash, decoder.facts.embeddingSize, decoder.facts.trainedContextSize];
  await remember({ probe: "split", site, kind, evidence: Evidence }, verdict);
  if (verdict.result === "pass") return verdict.evidence ?? 0;
  throw new Error(verdict.why);
}

async function run(pair: Pair, batch: number, signal: AbortSignal): Promise<Verdict<number | null>> {
  const { source, decoder } = pair;
  const length = batch * Math.ceil(LEAST_TOKENS / batch);
  if (length + TAIL_TOKENS >= decoder.facts.contextSize) throw new Error("the context is shorter than one micro-batch");
  // The text is fixed, so that every start gives the same verdict. New salts keep it from being found in a cache.
  const text = Array.from({ length }, (_, index) => contentKey(`${index}`).slice(0, 8)).join(" ");
  const tokens = (await decoder.tokenize([{ kind: "text", text, special: false }], true)).tokens.slice(0, length);
  const [splitSalt, ownSalt] = [crypto.randomUUID(), crypto.randomUUID()];
  const prefix = { tokens, cacheSalt: splitSalt };
  const lack = await decoder.call("lack", prefix);
  if (!lack) throw new Error("state moves through the prompt cache, which is off with these flags");
  const handed = await handOver(pair, prefix, lack, signal);

  const prompts = Array.from({ length: TAIL_TOKENS }, (_, index) => [...tokens, ...tokens.slice(1, 2 + index)]);
  const [split, own]: [TopTokens[], TopTokens[]] = [[], []];
  for (const prompt of prompts) {
    const next = await nextToken(decoder, prompt, signal, { logprobs: COMPARED.among, cacheSalt: splitSalt });
    if (next.cachedTokens < handed) {
      const why = `${nameOf(decoder.target)} cannot read the state that ${nameOf(source.target)} writes`;
      return { result: "fail", why, evidence: null };
    }
    split.push(next.alternatives);
  }
  for (const prompt of prompts) {
    const next = await nextToken(decoder, prompt, signal, { logprobs: COMPARED.tokens, cacheSalt: ownSalt });
    own.push(next.alternatives);
  }
  const { difference, passed } = compareTopTokens(split, own);
  if (passed) return { result: "pass", evidence: difference };
  const why = `the two devices disagree, by ${difference.toFixed(2)} in log-probability`;
  return { result: "fail", why, evidence: difference };
}
