import { Comparison, type Quality } from "../../common/inference/comparison.ts";
import { UserError } from "../../common/support/errors.ts";

/** A loaded model that gives whole rows of logits. */
export interface LogitsSource {
  /** Equal for two models whose token numbers mean the same. */
  readonly vocabularyKey: string;
  /** The tokens that the model expects at the start of a text. */
  readonly start: readonly number[];
  tokenize(text: string): Promise<number[]>;
  /**
   * Computes `tokens` from `position` on, and gives the logits of the last `rows` of them. Position 0 starts a new
   * text.
   */
  logits(tokens: number[], position: number, rows: number): Promise<Float32Array>;
}

/** The most tokens in one call of `logits`, which bounds memory whatever the length of a chunk. */
export const LOGITS_BATCH = 128;

/**
 * Cuts a text into chunks as llama-perplexity does. Each chunk begins with the start tokens, and a last partial chunk
 * is dropped.
 */
export async function chunksOf(text: string, model: LogitsSource, length: number): Promise<number[][]> {
  const tokens = [...model.start, ...(await model.tokenize(text))];
  if (tokens.length < length) {
    throw new UserError(
      `the text has ${tokens.length} tokens and a chunk is ${length}: give more, or lower --ctx-size`,
    );
  }
  return Array.from({ length: Math.floor(tokens.length / length) }, (_, index) => [
    ...model.start,
    ...tokens.slice(index * length + model.start.length, (index + 1) * length),
  ]);
}

/** Compares two models over the second half of each chunk, where every prediction has some context. */
export async function measureQuality(
  model: LogitsSource,
  base: LogitsSource,
  chunks: readonly number[][],
  onChunk?: () => void,
): Promise<Quality> {
  if (model.vocabularyKey !== base.vocabularyKey) {
    throw new UserError("the two models have different vocabularies: --base must be the same model, less quantized");
  }
  const comparison = new Comparison();
  for (const chunk of chunks) {
    const firstScored = Math.floor(chunk.length / 2);
    for (let position = 0; position < chunk.length - 1; position += LOGITS_BATCH) {
      const end = Math.min(position + LOGITS_BATCH, chunk.length - 1);
      const rows = Math.max(0, end - Math.max(position, firstScored));
      const compute = (source: LogitsSource) => source.logits(chunk.slice(position, end), position, rows);
      // The models run one after the other, because on the CPU each uses every core.
      const [logits, baseLogits] = [await compute(model), await compute(base)];
      if (rows > 0) comparison.add(logits, baseLogits, chunk.slice(end - rows + 1, end + 1));
    }
    onChunk?.();
  }
  return comparison.result();
}
