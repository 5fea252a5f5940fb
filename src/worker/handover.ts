import type { PromptStore } from "../cache/store.ts";
import type { Lack } from "../protocol/worker.ts";
import type { Scheduler } from "../scheduler/scheduler.ts";
import { commonLength } from "../scheduler/spans.ts";
import type { Block } from "../scheduler/types.ts";
import type { Executor } from "./executor.ts";

/** One worker's side of moving a prompt's state to another, as blocks of the prompt cache. */
export class Handover {
  constructor(
    private readonly scheduler: Scheduler,
    private readonly executor: Executor,
    private readonly store: PromptStore,
  ) {}

  lack(tokens: number[]): Lack {
    const { store } = this;
    const content = { tokens, spans: [] };
    const pooled = Math.max(0, ...this.cachedPrompts().map((prompt) => sharedLength(tokens, prompt.tokens)));
    const known = Math.max(pooled, store.blocksOf(content, pooled, tokens.length).at(-1)?.end ?? 0);
    const blocks = store.divide(content, tokens.length).filter(({ end }) => end > known);
    return { known, blocks, capacity: store.capacity };
  }

  /** Nothing if the prompt has left the pool. */
  give(tokens: number[], block: Block): Uint8Array | undefined {
    // A snapshot is the state at a slot's tip, so the slot must end where the block does.
    const prompt = this.cachedPrompts().find(
      (each) =>
        sharedLength(tokens, each.tokens) >= block.end && (!this.store.snapshots || each.tokens.length === block.end),
    );
    return prompt ? this.executor.extract({ ...prompt, checkpoint: undefined }, block) : this.store.read(block);
  }

  /** Returns whether the block was kept. A request that begins with its tokens then restores it. */
  take(block: Block, state: Uint8Array): boolean {
    return this.store.write(block, state);
  }

  private cachedPrompts() {
    const { operations, prompts } = this.scheduler.cachedPrompts();
    this.executor.apply(operations);
    return prompts;
  }
}

function sharedLength(tokens: readonly number[], other: readonly number[]): number {
  return commonLength(tokens, 0, other, tokens.length);
}
