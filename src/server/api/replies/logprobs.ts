import type { Sampled } from "../../../common/inference/generation.ts";
import type { Vocabulary } from "../../../common/inference/vocabulary.ts";

/** JSON has no infinity; this is what OpenAI sends for an impossible token. */
const IMPOSSIBLE = -9999;

/** A token with its log-probability and alternatives, as chat completions and llama-server's routes spell it. */
export function tokenLogprobs(sampled: Sampled, vocabulary: Vocabulary) {
  const spell = ({ token, logprob = IMPOSSIBLE }: Sampled) => ({
    id: token,
    token: vocabulary.text([token]),
    bytes: [...vocabulary.bytes(token)],
    logprob: Math.max(logprob, IMPOSSIBLE),
  });
  return { ...spell(sampled), top_logprobs: (sampled.alternatives ?? []).map(spell) };
}

/** The log-probabilities of a reply's tokens, without the end-of-generation token. */
export function textLogprobs(tokens: Sampled[], vocabulary: Vocabulary) {
  return tokens.filter(({ token }) => !vocabulary.isEnd(token)).map((token) => tokenLogprobs(token, vocabulary));
}
