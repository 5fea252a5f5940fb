import type { Chunk } from "../scheduler/types.ts";

/** Replies get a token at least this often, unless one step takes longer, and at least in every so many steps. */
const GAP = { milliseconds: 250, steps: 4 };

/**
 * Where the replies in a step need a pass over the weights of their own, that pass slows a fast GPU's prompts by a
 * fifth. So there they join only some of a long prompt's steps.
 */
export class ReplyPace {
  private stepsToWait = 0;
  /** Since the replies' last step. A step that samples nothing returns early, so only the sum tells the speed. */
  private since = { steps: 0, milliseconds: 0 };

  constructor(private readonly batchSize: number) {}

  get canWait(): boolean {
    return this.stepsToWait > 0;
  }

  /** Notes a step, by its chunks before any drafts. */
  record(chunks: readonly Pick<Chunk, "tokens">[], milliseconds: number): void {
    const lengths = chunks.map(({ tokens }) => tokens.length);
    const isFull = 2 * lengths.reduce((sum, length) => sum + length, 0) > this.batchSize;
    this.since = { steps: this.since.steps + 1, milliseconds: this.since.milliseconds + milliseconds };
    this.stepsToWait--;
    if (isFull && !lengths.includes(1)) return;
    const inGap = Math.floor((GAP.milliseconds * this.since.steps) / this.since.milliseconds);
    this.stepsToWait = isFull ? Math.min(inGap, GAP.steps) - 1 : 0;
    this.since = { steps: 0, milliseconds: 0 };
  }
}
