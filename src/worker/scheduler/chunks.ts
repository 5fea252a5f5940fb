import { byRank, type Sequence } from "./sequence.ts";
import type { Chunk, Limits } from "./types.ts";

/** Prompts are sorted into sizes that differ by this factor. */
const SIZE_RATIO = 4;

/**
 * The limit on a chunk's tokens times the cells before it. Attention's time grows with that product, and Linux resets
 * an AMD GPU that takes 2 s over one job.
 */
const MOST_PAIRS = 2 ** 26;

/**
 * How many times `MOST_PAIRS` a model with sparse attention may have. Its attention reads a fixed number of cells, so only
 * its indexer takes longer with depth, and that scores one block for every four cells.
 */
const SPARSE_GAIN = 4;

/** Cuts one batch from sequences whose next cell is a token. Decodes go first, and prompts fill the rest of the budget. */
export function cutBatch(ready: readonly Sequence[], limits: Limits, repliesCanWait: boolean): Chunk[] {
  const serving = takingTurns(ready, Math.min(limits.sequencesPerBatch, limits.busyBatchSize));
  const prompting = serving.filter(({ gap }) => gap > 1);
  const promptsAlone = repliesCanWait && prompting.reduce((sum, { gap }) => sum + gap, 0) >= limits.batchSize;
  const decoding = promptsAlone ? [] : serving.filter(({ gap }) => gap === 1);
  let budget = (decoding.length > 0 ? limits.busyBatchSize : idleBudget(prompting, limits)) - decoding.length;
  const chunks = decoding.map((sequence) => chunkOf(sequence, 1));

  let passable = limits.checkpointsPerStep ?? 0;
  for (const sequence of shortFirst(prompting)) {
    const length = onLadder(promptChunkLength(sequence, budget, limits.minChunk, passable), limits);
    if (length < Math.min(limits.minChunk, sequence.gap) && length === budget && chunks.length > decoding.length) break;
    if (length === 0) continue;
    const chunk = withCheckpoints(chunkOf(sequence, length), sequence);
    chunks.push(chunk);
    passable -= chunk.checkpoints?.length ?? 0;
    budget -= length;
  }
  // llama.cpp batches recurrent and per-slot state together only in the order of the slots.
  return chunks.sort((a, b) => a.slot - b.slot);
}

/**
 * How many prompt tokens a batch may have while no request is decoding. It starts at `batchSize`, and halves as the
 * prompts get deeper, to keep within `MOST_PAIRS`. It never falls below `busyBatchSize`. llama.cpp cuts a longer batch
 * into full micro-batches, so there are several only while those keep within the limit.
 */
function idleBudget(prompting: Sequence[], { batchSize, busyBatchSize, microBatches = 1, sparse }: Limits): number {
  const depth = Math.max(1, ...prompting.map(({ computed }) => computed));
  const bearable = 2 ** Math.floor(Math.log2(((sparse ? SPARSE_GAIN : 1) * MOST_PAIRS) / depth));
  const tokens = Math.max(busyBatchSize, bearable);
  return tokens < batchSize ? tokens : microBatches * batchSize;
}

/**
 * Puts a prompt ahead of those that are several times as long, since it delays them little. The first in rank is never
 * overtaken in two steps in a row, so it cannot starve.
 */
function shortFirst(prompting: Sequence[]): Sequence[] {
  const [first] = prompting.sort(byRank);
  const size = (sequence: Sequence) => {
    if (sequence === first && first.passed) return -1;
    // A request that waits for this one's prefix must not wait for longer prompts too.
    const awaited = [...sequence.awaited].map((length) => length - sequence.computed).filter((cells) => cells > 0);
    return Math.floor(Math.log(Math.min(sequence.gap, ...awaited)) / Math.log(SIZE_RATIO));
  };
  return prompting.sort((a, b) => a.priority - b.priority || size(a) - size(b));
}

/** The sequences to serve: all that are ready or, if a batch cannot hold so many, those that have waited longest. */
function takingTurns(ready: readonly Sequence[], most: number): readonly Sequence[] {
  return ready.length <= most ? ready : ready.toSorted((a, b) => a.servedAt - b.servedAt).slice(0, most);
}

/** The lengths, rising, at which a sequence has yet to take a checkpoint. */
function marksAhead({ marks, computed }: Sequence): number[] {
  return [...marks].filter((mark) => mark > computed).sort((a, b) => a - b);
}

/**
 * How many of a prompt's tokens its next chunk takes. The chunk can run past `passable` of the places where a checkpoint
 * is due, and ends at the next. It also ends at an image, and at a checkpoint that another request waits for.
 */
function promptChunkLength(sequence: Sequence, budget: number, minChunk: number, passable: number): number {
  const marks = marksAhead(sequence).filter((mark, index) => index >= passable || sequence.awaited.has(mark));
  const stops = [...marks, ...sequence.spans.map(({ start }) => start)];
  const run = Math.min(sequence.tokens.length, ...stops.filter((stop) => stop > sequence.computed)) - sequence.computed;
  if (run <= budget) return run;
  const leavingEnough = run - minChunk;
  return leavingEnough >= minChunk ? Math.min(budget, leavingEnough) : budget;
}

/** The longest chunk of at most `length` that the device takes. */
export function onLadder(length: number, { ladder }: Limits): number {
  return ladder?.findLast((rung) => rung <= length) ?? length;
}

function chunkOf(sequence: Sequence, length: number): Chunk {
  const { id, slot, position, computed } = sequence;
  const tokens = sequence.tokens.slice(computed, computed + length);
  return { id, slot, position, tokens, draftCount: 0, samples: length === sequence.gap };
}

/** Lists in a chunk the positions before its end at which a checkpoint is due. */
function withCheckpoints(chunk: Chunk, sequence: Sequence): Chunk {
  const offsets = marksAhead(sequence).map((mark) => mark - sequence.computed);
  const checkpoints = offsets.filter((offset) => offset < chunk.tokens.length).map((offset) => chunk.position + offset);
  return checkpoints.length > 0 ? { ...chunk, checkpoints } : chunk;
}
