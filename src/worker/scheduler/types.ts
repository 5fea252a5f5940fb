/** A run of fewer cells than this is quick to compute again, so it is not worth saving. */
export const EXPENSIVE_CELLS = 512;

/** A run of cells that is computed in one go and never cut: an image. Its positions may be fewer than its cells. */
export interface Span {
  start: number;
  cells: number;
  positions: number;
}

/** Where later prompts are likely to part from a prompt: within its `shared` start, above all at the other lengths. */
export interface Landmarks {
  shared: number;
  beginnings: readonly number[];
  question?: number;
}

/** Cells in order, one token each. A span's cells hold keys of its content, so equal tokens mean equal state. */
export interface Content {
  readonly tokens: readonly number[];
  readonly spans: readonly Span[];
  /** Content shares state only with content of the same salt. */
  readonly salt?: string;
  readonly landmarks?: Landmarks;
}

export interface Request extends Content {
  id: number;
  /** The request finishes when its prompt and reply have this many tokens together. At most `Limits.cells`. */
  maxLength: number;
  /** Without it, the request neither starts from cached state nor leaves any. */
  reuse: boolean;
  /** A request with a lower number is served first. The default is 0. */
  priority?: number;
  /** Who sent it. Owners take turns among the requests of one priority. */
  owner?: string;
  /** A key of its LoRA scales. Only requests with the same key can be in one batch. */
  adapters?: string;
  /** The prompt and the reply, if the reply is dictated beforehand. The reply's tokens are then used as its drafts. */
  dictated?: readonly number[];
  /** The client's prediction of the reply, from which drafts are taken. */
  prediction?: readonly number[];
  /** Why the same request must give the same text again, if it must. */
  repeats?: "seeded" | "greedy";
  /** The lengths at which the prompt's turns end. The next prompt is likely to diverge just after one. */
  turnEnds: readonly number[];
  /** Set for work that no client has asked for yet. It renders the tokens of the request `replaces` anew. */
  ahead?: { replaces?: number };
}

/** What the model, the device and the settings allow. */
export interface Limits {
  /** Cells in the pool; `Infinity` where each slot has its own. */
  cells: number;
  /** Sequence ids. Those beyond `parallel` hold cached prompts. */
  slots: number;
  parallel: number;
  /** Whether slots can share cells, as they can unless the context is divided. */
  shares: boolean;
  /** In a divided context that can copy whole slots: the shortest prefix that is worth such a copy. */
  leastCopy?: number;
  /** In a divided context whose batches may be padded: the cells of one slot. See `Padding`. */
  paddedSlotCells?: number;
  /**
   * For a model with a sliding window or a recurrent state: how many checkpoints are kept, which is at least one. With
   * as many as there are slots, each conversation keeps its latest. Only the pool reads this, to choose its
   * `StateManager`.
   */
  checkpoints?: number;
  /** How many checkpoints a step can take within its chunks. At any further one, a chunk has to end. */
  checkpointsPerStep?: number;
  /** The micro-batch. */
  batchSize: number;
  /** How many micro-batches a step may have while no request is decoding; by default, one. */
  microBatches?: number;
  /** The batch size while any request is decoding, which bounds the gaps in its stream. */
  busyBatchSize: number;
  /** Whether a token reads only a chosen part of its sequence. */
  sparse?: boolean;
  /** The most draft tokens in one batch. */
  draftTokens: number;
  sequencesPerBatch: number;
  /** Prompt chunks are kept at least this long where the prompt allows. */
  minChunk: number;
  /** On a device that compiles kernels for each token count: the only lengths that a chunk may have, rising from 1. */
  ladder?: readonly number[];
}

/** A change to the slots that computes nothing. Positions are the model's, not cell counts. */
export type Operation =
  /** Gives `slot` the cells of `from` up to `position`, or all of them if that is -1. */
  | { kind: "copy"; from: number; slot: number; position: number }
  | { kind: "trim"; slot: number; position: number }
  | { kind: "checkpoint"; slot: number; checkpoint: number; position: number }
  | { kind: "rewind"; slot: number; checkpoint: number; position: number }
  | { kind: "forget"; checkpoint: number }
  /** Drops recurrent and window state, after which a slot can be trimmed to `position` but not continued. */
  | { kind: "strip"; slot: number; position: number }
  | Save;

/** Copies a block, whose cells lie at `start` up to `end`, to the archive. */
export interface Save {
  kind: "save";
  slot: number;
  block: Block;
  start: number;
  end: number;
  /** For a block of kind `checkpoint`: which one to save. Without it, the state at the slot's end is saved. */
  checkpoint?: number;
}

/** What to save: the prompt whose slot is wanted, a prompt as far as its landmarks, or anything that is worth it. */
export type SaveChoice = "due" | "landmarks" | "any";

/** Saved state: the `cells` from `start` up to `end`, or the `checkpoint` at `end`, which has no cells. */
export interface Block {
  kind: "cells" | "checkpoint";
  key: string;
  start: number;
  end: number;
}

/** The prompt cache beyond the pool. */
export interface Archive {
  /** The most cells that are worth saving: none where computing them is quicker than restoring them. */
  readonly room: number;
  /** Whether saving is so much quicker than computing that a request should wait for it, rather than drop the cells. */
  readonly worthWaitingFor: boolean;
  /** How many cells a step may restore without holding up the requests that it serves. */
  cellsPerStep(alone: boolean): number;
  /**
   * The blocks that the first `length` cells of `content` are saved as, with a checkpoint at each of `checkpoints`, and
   * a shorter block that ends at each of `tails`.
   */
  divide(content: Content, length: number, checkpoints: number[], tails?: number[]): Block[];
  has(block: Block): boolean;
  /**
   * Consecutive blocks that take `content` past `from` and end by `limit`. They start at or before `held`, up to which
   * the pool has its cells.
   */
  blocksOf(content: Content, range: { from: number; held: number; limit: number }): Block[];
  /** How far the saved cells of `content` reach, up to `limit`, whether or not a request could start from there. */
  savedLength(content: Content, limit: number): number;
}

/** Cells that enter a slot by some other way than a batch of tokens. */
export type Transfer =
  /** This step restores the first `count` of `blocks`, which are all that remain. The restore began at `from`. */
  | { kind: "restore"; id: number; slot: number; from: number; blocks: readonly Block[]; count: number }
  | { kind: "span"; id: number; slot: number; position: number; index: number };

export interface Chunk {
  id: number;
  slot: number;
  position: number;
  /** The last `draftCount` are a draft. */
  tokens: number[];
  draftCount: number;
  /** The positions before its end at which checkpoints are taken, rising. */
  checkpoints?: number[];
  /** How much of the draft is the request's prediction. */
  predicted?: number;
  /** Whether the chunk reaches the end of what is known, so that a token is sampled after it. */
  samples: boolean;
}

/** Tokens that are computed at a slot's end and then dropped, only so that a batch's slots are consecutive. */
export interface Padding {
  slot: number;
  position: number;
  length: number;
}

/** The position at which a slot's next cell goes. */
export interface SlotEnd {
  slot: number;
  position: number;
}

/** A sequence that a step decodes. Its last token goes at `position`, and `most` more may follow as a draft. */
export interface Tip {
  request: Request;
  /** The sequence's own list, which grows from step to step. */
  tokens: readonly number[];
  slot: number;
  position: number;
  most: number;
}

/** The draft tokens that a step could verify: `budget` in all, beside `promptTokens` of other requests. */
export interface DraftRoom {
  budget: number;
  promptTokens: number;
  /** Oldest request first. */
  tips: Tip[];
}

export interface Draft extends Pick<Chunk, "predicted"> {
  tokens: number[];
}

/** Is told of each request that ends, with all its tokens and how many of them came from a cache. */
export interface Recorder {
  add(request: Request, tokens: readonly number[], cached: number): void;
}

/** One step, in the order in which the device runs it. */
export interface StepPlan {
  operations: Operation[];
  transfer?: Transfer;
  chunks: Chunk[];
  padding?: Padding[];
  /** Drafts join the plan through `Scheduler.withDrafts`. */
  draftRoom?: DraftRoom;
  /** For the report: the requests that this step starts, and how many it preempts. */
  admitted: number[];
  preempted: number;
}

export interface StepResult {
  /** Whether the plan's transfer, if it had one, worked. */
  transferred: boolean;
  /** How many blocks a restore brought in. That is fewer than planned if one was still being read, or was damaged. */
  restored?: number;
  /** For each chunk: the accepted part of its draft and one more token, and whether the generation ended there. */
  picks: { tokens: number[]; ended: boolean }[];
}

/** What a step did for one request that was given tokens. */
export interface Advance {
  id: number;
  /** The index of its chunk in the plan. */
  chunk: number;
  finished: boolean;
  /** Prompt tokens that it did not have to compute. */
  cachedTokens: number;
  /** Where its prompt parted from the nearest cached one. */
  partedAt?: number;
}
