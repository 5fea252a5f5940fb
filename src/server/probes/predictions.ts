import type { TrialChunk, TrialFacts } from "../../common/protocol/worker.ts";
import { compareLogits } from "../../runtime/probes/agreement.ts";
import type { Trial } from "../supervisor/trial.ts";

/** The last tokens of a sequence are compared. Some are computed as the end of a prompt, and the rest one at a time. */
const COMPARED = { prompt: 16, decoded: 16 };
export const COMPARED_TOKENS = COMPARED.prompt + COMPARED.decoded;

/**
 * The logits after each of the compared tokens of each sequence, all computed at once as far as the device allows.
 * The slots below `firstSlot` keep what they hold.
 */
export async function predict(trial: Trial, sequences: number[][], firstSlot = 0): Promise<Float32Array[]> {
  const rows = sequences.map((): Float32Array[] => []);
  for (const batch of batchesOf(sequences, trial.facts)) {
    const outputs = await trial.compute(batch.map((chunk) => ({ ...chunk, slot: firstSlot + chunk.slot })));
    for (const [index, { slot }] of batch.entries()) rows[slot]?.push(outputs[index] ?? new Float32Array());
  }
  return rows.map((parts) => new Float32Array(Bun.concatArrayBuffers(parts)));
}

/** The same with each sequence computed alone, in `slot`. */
export async function oneByOne(trial: Trial, sequences: number[][], slot = 0): Promise<Float32Array[]> {
  const rows: Float32Array[] = [];
  for (const tokens of sequences) rows.push(...(await predict(trial, [tokens], slot)));
  return rows;
}

/** Judges the logits that `predict` or `oneByOne` gave against a reference's. */
export function agreement(logits: Float32Array[], reference: Float32Array[]) {
  return compareLogits(logits, reference, COMPARED_TOKENS);
}

/** Cuts sequences into batches. Each has its own slot, and all end together, so that their decodes share batches. */
export function batchesOf(sequences: number[][], facts: TrialFacts): TrialChunk[][] {
  const longest = sequences.length > 1 ? Math.ceil(facts.batchSize / 2) : facts.batchSize;
  const queues = sequences.map((tokens, slot) => chunksOf(tokens, slot, longest, facts.ladder));
  const batches: TrialChunk[][] = [];
  for (let round = Math.max(...queues.map(({ length }) => length)); round > 0; round--) {
    let [batch, room]: [TrialChunk[], number] = [[], 0];
    for (const chunk of queues.flatMap((queue) => queue[queue.length - round] ?? [])) {
      if (chunk.tokens.length > room || batch.length >= facts.sequencesPerBatch) {
        [batch, room] = [[], facts.batchSize];
        batches.push(batch);
      }
      batch.push(chunk);
      room -= chunk.tokens.length;
    }
  }
  return batches;
}

function chunksOf(tokens: number[], slot: number, longest: number, ladder?: number[]): TrialChunk[] {
  const [comparedFrom, decodedFrom] = [tokens.length - COMPARED_TOKENS, tokens.length - COMPARED.decoded];
  const chunks: TrialChunk[] = [];
  for (let position = 0; position < tokens.length; ) {
    const stop = [comparedFrom, decodedFrom].find((each) => each > position) ?? position + 1;
    const most = Math.min(stop - position, longest);
    const length = ladder?.findLast((rung) => rung <= most) ?? most;
    const rows = position < comparedFrom ? 0 : length;
    chunks.push({ slot, position, tokens: tokens.slice(position, position + length), rows });
    position += length;
  }
  return chunks;
}
