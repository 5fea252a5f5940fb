import type { StepObserver, StepRecord } from "./step-record.ts";

/** Smaller steps say little about a prompt's speed. */
const LEAST_TOKENS = 128;

const STEPS_KEPT = 15;

/** How fast this worker has lately computed prompts, which decides what is worth caching and where. */
export class PromptSpeed implements StepObserver {
  private readonly samples: number[] = [];

  afterStep({ plan, milliseconds }: StepRecord): void {
    const tokens = plan.chunks.reduce((sum, chunk) => sum + chunk.tokens.length, 0);
    if (tokens >= LEAST_TOKENS && this.samples.push(milliseconds / tokens) > STEPS_KEPT) this.samples.shift();
  }

  /** The median, since a step that compiles a kernel takes a thousand times as long. Infinite until it is known. */
  get msPerToken(): number {
    return this.samples.toSorted((a, b) => a - b)[this.samples.length >> 1] ?? Infinity;
  }
}
