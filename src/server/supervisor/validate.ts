import type { Generation, Sampling } from "../../common/inference/generation.ts";
import type { LoadedFacts } from "../../common/inference/inference.ts";
import type { Vocabulary } from "../../common/inference/vocabulary.ts";
import { Overflow, RequestError } from "../../common/support/errors.ts";

/** Checks a generation, since a bad token id would crash the worker, and fills in what it leaves open. */
export function settle(generation: Generation, facts: LoadedFacts, vocabulary: Vocabulary): Generation {
  const { prompt, sampling } = generation;
  if (!facts.generates) throw new RequestError("invalid", "this model was loaded to embed or rerank, not to generate");
  if (prompt.tokens.length === 0) throw new RequestError("invalid", "the prompt is empty", "prompt");
  requireTokens(generation.forced ?? [], vocabulary, "prompt");
  requireRoom(prompt.tokens.length + (generation.forced?.length ?? 0), facts.contextSize - 1, facts, "prompt");
  const inImage = (index: number) => prompt.images.some(({ start, cells }) => index >= start && index < start + cells);
  if (inImage(prompt.tokens.length - 1)) throw new RequestError("invalid", "the prompt must end in text", "prompt");
  requireTokens(
    prompt.images.length > 0 ? prompt.tokens.filter((_, index) => !inImage(index)) : prompt.tokens,
    vocabulary,
    "prompt",
  );
  requireTokens(
    sampling.logitBias.map(([token]) => token),
    vocabulary,
    "logit_bias",
  );

  return {
    ...generation,
    opening: undefined,
    seeded: generation.seeded ?? sampling.seed !== undefined,
    maxTokens: Math.min(generation.maxTokens, facts.contextSize - prompt.tokens.length),
    // The seed is fixed here so that a request resumes with the same draws.
    sampling: {
      ...sampling,
      seed: sampling.seed ?? Math.floor(Math.random() * 2 ** 32),
      dryLastN: dryWindow(sampling, facts),
    },
  };
}

// llama.cpp allocates the whole window at once.
function dryWindow({ dryLastN }: Sampling, { contextSize }: LoadedFacts): number {
  return dryLastN < 0 ? contextSize : Math.min(dryLastN, contextSize);
}

export function requireEmbeddable(inputs: number[][], facts: LoadedFacts, vocabulary: Vocabulary): void {
  if (!facts.pooling)
    throw new RequestError("invalid", "this model generates: start it with --embeddings or --reranking");
  for (const input of inputs) {
    if (input.length === 0) throw new RequestError("invalid", "an input is empty", "input");
    requireRoom(input.length, facts.contextSize, facts, "input");
    requireTokens(input, vocabulary, "input");
  }
}

// Lemonade recognises an overflow by the words "exceeds the available context size".
function requireRoom(length: number, most: number, facts: LoadedFacts, field: string): void {
  if (length <= most) return;
  const way = facts.contextSize < facts.trainedContextSize ? "shorten it or raise --ctx-size" : "shorten it";
  const message = `the ${field} (${length} tokens) exceeds the available context size (${facts.contextSize} tokens): ${way}`;
  throw new Overflow(message, field, length, facts.contextSize);
}

function requireTokens(tokens: readonly number[], { size }: Vocabulary, field: string): void {
  const bad = tokens.find((token) => !Number.isInteger(token) || token < 0 || token >= size);
  if (bad === undefined) return;
  throw new RequestError(
    "invalid",
    `${field} holds the token id ${bad}, and this model's run from 0 to ${size - 1}`,
    field,
  );
}
