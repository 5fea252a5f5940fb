import { RequestError } from "../../common/support/errors.ts";
import { tokenizeText } from "../chat/tokenize.ts";
import { countTokens, cut, type Embedder, type Fitted, reportingCuts, type Truncation } from "./inputs.ts";

/** Text and the model's own token ids in any order. The start and end tokens are added when the first is text. */
export type Pieces = readonly (string | number)[];

export interface EmbedOptions {
  /** Keeps only the first values of each vector. */
  dimensions?: number;
  truncation?: Truncation;
  /** Leaves the vectors as the model gives them, and allows a model that does not pool. */
  raw?: boolean;
}

/** One vector of length 1 for each input, and how many tokens they had. */
export async function embedTexts(
  embedder: Embedder,
  inputs: readonly Pieces[],
  { dimensions, truncation, raw }: EmbedOptions,
  signal: AbortSignal,
): Promise<{ vectors: Float32Array[]; tokens: number }> {
  const { pooling, embeddingSize } = embedder.facts;
  if (!pooling || pooling === "rank") {
    throw new RequestError("invalid", "this model is not loaded to embed: serve an embedding model with --embeddings");
  }
  if (pooling === "none" && !raw) {
    throw new RequestError("invalid", "with --pooling none there is a vector for each token: ask /embedding for them");
  }
  if (dimensions !== undefined && (dimensions < 1 || dimensions > embeddingSize)) {
    throw new RequestError("invalid", `dimensions must be from 1 to ${embeddingSize} for this model`, "dimensions");
  }
  const fitted = await Promise.all(inputs.map((pieces) => tokensOf(embedder, pieces, truncation)));
  const sequences = reportingCuts(embedder, fitted, truncation);
  const tokens = countTokens(embedder, sequences, "input");
  const vectors = await embedder.embed(sequences, signal);
  return { vectors: raw ? vectors : vectors.map((vector) => normalized(vector.subarray(0, dimensions))), tokens };
}

async function tokensOf(embedder: Embedder, pieces: Pieces, truncation?: Truncation): Promise<Fitted> {
  const runs = pieces.map((piece, index) =>
    typeof piece === "number" ? piece : tokenizeText(embedder, piece, { addSpecial: index === 0 }),
  );
  const tokens = (await Promise.all(runs)).flat();
  const most = Math.min(embedder.facts.contextSize, truncation?.tokens ?? Infinity);
  if (!truncation || tokens.length <= most) return { tokens, wasCut: false };
  // The start and end tokens are kept, since the model may pool on one of them.
  const { adds } = embedder.vocabulary.table;
  const framed = typeof pieces[0] === "string";
  const before = tokens.splice(0, Number(framed && adds.bos));
  const after = framed && (adds.eos || adds.sep) ? tokens.splice(-1) : [];
  const kept = cut(tokens, most - before.length - after.length, truncation.side);
  return { tokens: [...before, ...kept, ...after], wasCut: true };
}

function normalized(vector: Float32Array): Float32Array {
  const length = Math.sqrt(vector.reduce((sum, value) => sum + value * value, 0)) || 1;
  return vector.map((value) => value / length);
}
