import type { StepObserver, StepRecord } from "./step-record.ts";

/** Replies get a token at least this often, unless one step takes longer, and at least in every so many steps. */
const GAP = { milliseconds: 250, steps: 4 };

/**
 * Decides which of a long prompt's steps the running replies take part in. In some contexts, replies beside a prompt
 * need a separate pass over the weights, which slows a fast GPU's prompts by a fifth. There the replies skip some
 * steps.
 */
export class ReplyPace implements StepObserver {
  private stepsToWait = 0;
  /**
   * The steps since the replies last got a token. A step that samples nothing returns before the GPU has finished, so
   * only the sum of their times tells the speed.
   */
  private since = { steps: 0, milliseconds: 0 };

  constructor(private readonly batchSize: number) {}

  get canWait(): boolean {
    return this.stepsToWait > 0;
  }

  afterStep({ plan, milliseconds }: Pick<StepRecord, "plan" | "milliseconds">): void {
    const lengths = plan.chunks.map(({ tokens, draftCount }) => tokens.length - draftCount);
    const isFull = 2 * lengths.reduce((sum, length) => sum + length, 0) > this.batchSize;
    this.since = { steps: this.since.steps + 1, milliseconds: this.since.milliseconds + milliseconds };
    this.stepsToWait--;
    if (isFull && !lengths.includes(1)) return;
    const inGap = Math.floor((GAP.milliseconds * this.since.steps) / this.since.milliseconds);
    this.stepsToWait = isFull ? Math.min(inGap, GAP.steps) - 1 : 0;
    this.since = { steps: 0, milliseconds: 0 };
  }
}
