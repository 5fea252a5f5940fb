import { positionAt } from "./spans.ts";
import type { Block, Content, Request, Span } from "./types.ts";

/** A request's progress. Each step spends part of its budget on the gap between tokens known and tokens computed. */
export class Sequence implements Content {
  readonly id: number;
  readonly tokens: number[];
  readonly spans: readonly Span[];
  computed = 0;
  /** Meaningful while it runs. */
  slot = -1;
  /** Saved state still to be restored, in order. */
  blocks: Block[] = [];
  /** Lengths at which a chunk must end and a checkpoint be taken. */
  marks = new Set<number>();
  cachedTokens = 0;
  /** The latest step that it took part in. */
  servedAt = -1;

  constructor(readonly request: Request) {
    this.id = request.id;
    this.tokens = [...request.tokens];
    this.spans = request.spans;
  }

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

  /** The last token is always computed, since its logits are not cached. */
  get reusable(): number {
    return this.request.reuse ? this.tokens.length - 1 : 0;
  }

  /** Records cells that came from a cache. Those that a preempted request finds again are not counted. */
  reuse(length: number): void {
    this.computed = length;
    if (this.tokens.length === this.request.tokens.length) this.cachedTokens = length;
  }
}
