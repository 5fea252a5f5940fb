import { positionAt } from "./spans.ts";
import type { Block, Content, Landmarks, Request, Span } from "./types.ts";

/** A request's progress. Each step spends part of its budget on the gap between tokens known and tokens computed. */
export class Sequence implements Content {
  readonly id: number;
  readonly tokens: number[];
  readonly spans: readonly Span[];
  readonly salt?: string;
  readonly priority: number;
  landmarks?: Landmarks;
  computed = 0;
  /** The slot that it holds while it runs. */
  slot = -1;
  /** Saved state still to be restored, in order. */
  blocks: Block[] = [];
  restoredFrom = 0;
  /** Lengths at which a checkpoint is to be taken. */
  marks = new Set<number>();
  /** Lengths up to which other requests wait for its prompt. */
  readonly awaited = new Set<number>();
  cachedTokens = 0;
  /** Where its prompt parted from the nearest cached one, if it did more than continue that. */
  partedAt?: number;
  /** The latest step that it took part in, or that admitted it. */
  servedAt = -1;
  /** Whether other requests had most of the prompt tokens in the latest step that computed any. */
  passed = false;

  /** `arrival` rises with each request, and `round` comes from `Rounds`. */
  constructor(
    readonly request: Request,
    readonly arrival: number,
    readonly round: number,
  ) {
    this.id = request.id;
    this.tokens = [...request.tokens];
    this.spans = request.spans;
    this.landmarks = request.landmarks;
    // A salt of its own keeps others from sharing its cells while it runs.
    this.salt = request.reuse ? request.salt : `\0${arrival}`;
    this.priority = request.priority ?? 0;
  }

  /** How many of its tokens have yet to be computed. It is 1 while the request decodes. */
  get gap(): number {
    return this.tokens.length - this.computed;
  }

  /** Where its next cell goes. */
  get position(): number {
    return positionAt(this.spans, this.computed);
  }

  /** How many more tokens it may be given. */
  get room(): number {
    return this.request.maxLength - this.tokens.length;
  }

  /** How many of its tokens may come from a cache. The last is always computed, since logits are not cached. */
  get reusable(): number {
    return this.request.reuse ? this.tokens.length - 1 : 0;
  }

  /** Records cells that came from a cache. Those that a preempted request finds again are not counted. */
  reuse(length: number): void {
    this.computed = length;
    if (this.tokens.length === this.request.tokens.length) this.cachedTokens = length;
  }
}

/** The order in which requests are served. The last is preempted when cells run out. */
export function byRank(a: Sequence, b: Sequence): number {
  return a.priority - b.priority || a.round - b.round || a.arrival - b.arrival;
}

/** Puts a sequence in its place in a list that is in the order of rank. */
export function insertByRank(list: Sequence[], sequence: Sequence): void {
  list.splice(list.findLastIndex((each) => byRank(each, sequence) < 0) + 1, 0, sequence);
}
