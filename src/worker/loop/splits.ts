import type { NativeChunk } from "../../runtime/core/context.ts";

/**
 * A batch of its own costs one more pass over the weights. That pays for a chunk of so many tokens, if it saves so
 * many pairs of a token and another sequence's cell.
 */
const WORTH_A_BATCH = { tokens: 64, pairs: 2 ** 20 };

/**
 * The chunks without a draft, and then the others in batches that llama.cpp leaves whole: of one length and, without a
 * `unified` pool, of consecutive slots.
 *
 * For each micro-batch, llama.cpp moves recurrent states about to bring its own side by side. The copies that undo a
 * draft stay behind, so a slot that was moved would go back to another's state.
 */
export function splitForRollback(chunks: readonly NativeChunk[], unified: boolean): NativeChunk[][] {
  const drafted: NativeChunk[][] = [];
  for (const chunk of chunks.filter(({ draftCount }) => draftCount > 0)) {
    const continues = ({ slot, tokens }: NativeChunk) =>
      tokens.length === chunk.tokens.length && (unified || slot + 1 === chunk.slot);
    const batch = drafted.find((each) => each.some(continues));
    if (batch) batch.push(chunk);
    else drafted.push([chunk]);
  }
  return [chunks.filter(({ draftCount }) => draftCount === 0), ...drafted];
}

/**
 * Takes long chunks out of a batch of long sequences. Where the chunks' lengths differ, upstream's attention by rows
 * has each token read the cells of them all.
 */
export function splitForAttention(chunks: readonly NativeChunk[]): NativeChunk[][] {
  const cells = chunks.reduce((sum, { position }) => sum + position, 0);
  const goesApart = ({ tokens: { length }, position }: NativeChunk) =>
    length >= WORTH_A_BATCH.tokens && length * (cells - position) >= WORTH_A_BATCH.pairs;
  return [...Map.groupBy(chunks, (chunk) => (goesApart(chunk) ? chunk.tokens.length : 0)).values()];
}
