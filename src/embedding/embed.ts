import type { Inference } from "../inference/inference.ts";
import { RequestError } from "../support/errors.ts";
import { countTokens, tokenizeText } from "./inputs.ts";

/**
 * One vector of length 1 for each input, and how many tokens they had. An input is a text, or the model's own token
 * ids, which are taken as they are. `dimensions` keeps only the first values of each vector.
 */
export async function embedTexts(
  inference: Inference,
  inputs: readonly (string | number[])[],
  { dimensions }: { dimensions?: number },
  signal: AbortSignal,
): Promise<{ vectors: Float32Array[]; tokens: number }> {
  const { pooling, embeddingSize } = inference.facts;
  if (!pooling || pooling === "rank") {
    throw new RequestError("invalid", "this model is not loaded to embed: serve an embedding model with --embeddings");
  }
  if (dimensions !== undefined && (dimensions < 1 || dimensions > embeddingSize)) {
    throw new RequestError("invalid", `dimensions must be from 1 to ${embeddingSize} for this model`, "dimensions");
  }
  const sequences = await Promise.all(
    inputs.map((input) => (typeof input === "string" ? tokenizeText(inference, input, true) : input)),
  );
  const tokens = countTokens(inference, sequences, "input");
  const pooled = await inference.embed(sequences, signal);
  return { vectors: pooled.map((vector) => normalized(vector.subarray(0, dimensions))), tokens };
}

function normalized(vector: Float32Array): Float32Array {
  const length = Math.sqrt(vector.reduce((sum, value) => sum + value * value, 0)) || 1;
  return vector.map((value) => value / length);
}
