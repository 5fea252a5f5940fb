import { LRUCache } from "lru-cache";
import type { Request } from "../scheduler/types.ts";
import { Tally } from "./tally.ts";
import { hashOf, LONGEST_RUN, type Match, TokenIndex } from "./token-index.ts";

/** Earlier text is kept in segments, and the oldest goes first. All of them take about 25 MiB. */
const MOST = { tokens: 2 ** 20, segments: 32, segmentTokens: 2 ** 17, greedyPrompts: 1024 };

/** Stands between two requests' tokens, so that no repeat runs from one into the other. */
const SEPARATOR = -1;

/** Before any evidence, the chance of a drafting model's token. */
const DRAFTER_PRIOR = 0.75;

interface Segment {
  id: number;
  salt?: string;
  tokens: number[];
  index: TokenIndex;
}

/** What a request may know of earlier ones. */
export interface Hindsight {
  /** For the id of each segment that the request may draft from, how many of its tokens the request sees. */
  lengths: Map<number, number>;
  drafterRate: number;
}

/** The prompts and replies of earlier requests, apart for each salt, and how the drafting model did on them. */
export class History {
  readonly drafter = new Tally(DRAFTER_PRIOR, 200);
  private segments: Segment[] = [];
  private made = 0;
  /** What each greedy prompt could see when it first came. */
  private readonly greedy = new LRUCache<string, Hindsight>({ max: MOST.greedyPrompts });

  /**
   * Drafts change how a batch rounds its numbers, and so at times the reply. To repeat exactly, a request with a seed
   * therefore sees no earlier text, and a greedy request that comes again sees what it saw the first time.
   */
  hindsightOf({ tokens, salt, reuse, repeats }: Request): Hindsight {
    if (!reuse || repeats === "seeded") return { lengths: new Map(), drafterRate: DRAFTER_PRIOR };
    const own = this.segments.filter((segment) => segment.salt === salt);
    const now = { lengths: new Map(own.map(({ id, tokens }) => [id, tokens.length])), drafterRate: this.drafter.rate };
    if (!repeats) return now;
    const key = JSON.stringify([salt, tokens.length, hashOf(tokens, 0, tokens.length)]);
    if (!this.greedy.has(key)) this.greedy.set(key, now);
    return this.greedy.get(key) ?? now;
  }

  /** The best match for the first `length` of `tokens`, or the latest of several equally good ones. */
  find({ lengths }: Hindsight, tokens: readonly number[], length: number): Match | undefined {
    return this.segments.reduce<Match | undefined>((best, { id, index }) => {
      const end = lengths.get(id);
      const match = end ? index.find(tokens, length, end) : undefined;
      return match && match.run >= (best?.run ?? 0) ? match : best;
    }, undefined);
  }

  /** Keeps a request's tokens, except for the first `cached`, which an earlier request has left here already. */
  add({ salt, reuse }: Request, tokens: readonly number[], cached: number): void {
    if (!reuse) return;
    const added = tokens.slice(Math.max(0, cached - LONGEST_RUN, tokens.length - MOST.segmentTokens));
    const open = this.segments.findLast((segment) => segment.salt === salt);
    const segment = open && open.tokens.length + added.length < MOST.segmentTokens ? open : this.open(salt);
    for (const token of added) segment.tokens.push(token);
    segment.tokens.push(SEPARATOR);
    const total = () => this.segments.reduce((sum, each) => sum + each.tokens.length, 0);
    while (this.segments.length > MOST.segments || total() > MOST.tokens) this.segments.shift();
  }

  erase(): void {
    this.segments = [];
    this.greedy.clear();
  }

  private open(salt?: string): Segment {
    const tokens: number[] = [];
    const segment = { id: this.made++, salt, tokens, index: new TokenIndex(tokens) };
    this.segments.push(segment);
    return segment;
  }
}
