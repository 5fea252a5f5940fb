/** A run of cells that is computed in one go and never cut: an image. Its positions may be fewer than its cells. */
export interface Span {
  start: number;
  cells: number;
  positions: number;
}

/** Cells in order, one token each. A span's cells hold keys of its content, so equal tokens mean equal state. */
export interface Content {
  readonly tokens: readonly number[];
  readonly spans: readonly Span[];
}

export interface Request extends Content {
  id: number;
  /** It finishes on holding this many tokens. At most `Limits.cells`. */
  maxLength: number;
  /** Whether cached state may stand in for computing the prompt. */
  reuse: boolean;
  /** The lengths at which the prompt's turns end. The next prompt is likely to diverge just after one. */
  turnEnds: readonly number[];
}

/** What the model, the device and the settings allow. */
export interface Limits {
  /** Cells in the pool; `Infinity` where each slot has its own. */
  cells: number;
  /** Sequence ids. Those beyond `parallel` hold cached prompts. */
  slots: number;
  parallel: number;
  /** Whether one slot can take a prefix from another. */
  shares: boolean;
  /** Recurrent and sliding-window state cannot drop a suffix. It goes back only to a checkpoint, of which this many are kept. */
  checkpoints?: number;
  batchSize: number;
  /** The batch size while any request is decoding, which bounds the gaps in its stream. */
  busyBatchSize: number;
  /** The most draft tokens in one batch. */
  draftTokens: number;
  sequencesPerBatch: number;
  /** Prompt chunks are kept at least this long where the prompt allows. */
  minChunk: number;
  /** Where each token count is compiled: the only lengths that a chunk may have, rising from 1. */
  ladder?: readonly number[];
}

/** A change to the slots that computes nothing. Positions are the model's, not cell counts. */
export type Operation =
  | { kind: "copy"; from: number; slot: number; position: number }
  | { kind: "trim"; slot: number; position: number }
  | { kind: "checkpoint"; slot: number; checkpoint: number }
  | { kind: "rewind"; slot: number; checkpoint: number }
  | { kind: "forget"; checkpoint: number };

/** Saved state of the cells from `start` up to `end`. */
export interface Block {
  key: string;
  start: number;
  end: number;
}

/** The prompt cache beyond the pool. */
export interface Archive {
  /** Consecutive blocks of `content` that start at or before `from`, reach past it, and end by `limit`. */
  blocksOf(content: Content, from: number, limit: number): Block[];
}

/** Cells that enter a slot by some other way than a batch of tokens. */
export type Transfer =
  | { kind: "restore"; id: number; slot: number; block: Block }
  | { kind: "span"; id: number; slot: number; position: number; index: number };

export interface Chunk {
  id: number;
  slot: number;
  position: number;
  /** The last `draftCount` are a draft. */
  tokens: number[];
  draftCount: number;
  /** Whether the chunk reaches the end of what is known, so that a token is sampled after it. */
  samples: boolean;
}

/** The draft tokens that a step could verify: `budget` in all, and `most` after the last `token` of each slot. */
export interface DraftRoom {
  budget: number;
  /** Oldest request first. */
  tips: { slot: number; position: number; token: number; most: number }[];
}

/** One step, in the order in which the device runs it. */
export interface StepPlan {
  operations: Operation[];
  transfer?: Transfer;
  chunks: Chunk[];
  /** For a drafter that computes on the device, whose drafts join the plan through `Scheduler.withDrafts`. */
  draftRoom?: DraftRoom;
  /** For the record: the requests that this step starts, and how many it sets aside. */
  admitted: number[];
  preempted: number;
}

export interface StepResult {
  /** Whether the plan's transfer, if it had one, worked. */
  transferred: boolean;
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
}
