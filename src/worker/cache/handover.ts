import type { Lack, Prefix } from "../../common/protocol/worker.ts";
import type { Executor } from "../loop/executor.ts";
import type { Scheduler } from "../scheduler/scheduler.ts";
import { commonLength } from "../scheduler/spans.ts";
import type { Block, Content } from "../scheduler/types.ts";
import { divide } from "./blocks.ts";
import type { SlotArchive } from "./slot-archive.ts";

/** One worker's side of moving a prompt's state to another, as blocks of the prompt cache. */
export class Handover {
  constructor(
    private readonly scheduler: Scheduler,
    private readonly executor: Executor,
    private readonly archive: SlotArchive,
  ) {}

  /** How much of a prefix this worker has cached, and the blocks that it needs for the rest. */
  lack(prefix: Prefix): Lack {
    const { store } = this.archive;
    const content = contentOf(prefix);
    const limit = prefix.tokens.length;
    const pooled = Math.max(0, ...this.cachedPrompts(content).map(({ common }) => common));
    const known = Math.max(pooled, store.blocksOf(content, { from: pooled, held: pooled, limit }).at(-1)?.end ?? 0);
    const blocks = divide(content, limit, store.checkpointed ? [limit] : []).filter(({ end }) => end > known);
    return { known, blocks, capacity: store.capacity };
  }

  /** The state of one block of a prefix, or nothing if the prompt has left the pool. */
  give(prefix: Prefix, block: Block): Uint8Array | undefined {
    const { copier } = this.archive;
    const holders = this.cachedPrompts(contentOf(prefix)).filter(({ common }) => common >= block.end);
    if (block.kind === "cells") return holders[0] && copier.cells(holders[0].slot, block.start, block.end);
    const ending = holders.find(({ continuesAt }) => continuesAt === block.end);
    return ending && copier.checkpoint(ending.slot);
  }

  /** Returns whether the block was kept. A request that begins with its tokens then restores it. */
  take(block: Block, state: Uint8Array): boolean {
    return this.archive.store.write(block, state);
  }

  private cachedPrompts({ tokens, salt }: Content) {
    const { operations, prompts } = this.scheduler.cachedPrompts();
    this.executor.apply(operations);
    return prompts
      .filter(({ content }) => content.salt === salt)
      .map(({ slot, content, length, canContinue }) => ({
        slot,
        common: commonLength(tokens, 0, content.tokens, length),
        continuesAt: canContinue ? length : undefined,
      }));
  }
}

function contentOf({ tokens, cacheSalt }: Prefix): Content {
  return { tokens, spans: [], salt: cacheSalt };
}
