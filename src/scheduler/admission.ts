import { checkpointMarks } from "./marks.ts";
import type { Pool } from "./pool.ts";
import type { Sequence } from "./sequence.ts";
import { commonLength, outsideSpans } from "./spans.ts";
import type { Archive, Limits } from "./types.ts";

/** A shorter common prefix is computed again sooner than it is waited for. */
const WORTH_WAITING_FOR = 32;

export interface CacheHelpers {
  archive?: Archive;
}

/** Why a request cannot start: it needs cells, or the prefix that `leader` is computing up to `length`. */
export type Obstacle = { kind: "cells" } | { kind: "prefix"; leader: Sequence; length: number };

/** Starts requests from the best state that the pool or the archive has for them. */
export class Admission {
  constructor(
    private readonly limits: Limits,
    private readonly pool: Pool,
    private readonly helpers: CacheHelpers,
  ) {}

  /** Gives `sequence` a slot, or says what it has to wait for. */
  admit(sequence: Sequence, running: readonly Sequence[]): Obstacle | undefined {
    const { limits, pool } = this;
    let match = pool.longestMatch(sequence, sequence.reusable);
    const obstacle = this.prefixInProgress(sequence, running, match?.length ?? 0);
    if (obstacle) return obstacle;

    const blocks = this.helpers.archive?.blocksOf(sequence, match?.length ?? 0, sequence.reusable) ?? [];
    if (blocks[0]) match = pool.longestMatch(sequence, blocks[0].start);

    // One spare cell for each running request keeps a newcomer from being preempted at the very next step.
    const promised = running.reduce((cells, each) => cells + each.gap + 1, 0);
    const needed = sequence.tokens.length - (match?.length ?? 0);
    if (running.length > 0 && pool.pinnedCells(match) + promised + needed > limits.cells) return { kind: "cells" };

    const branch = limits.checkpoints ? pool.commonLength(sequence, sequence.reusable) : 0;
    sequence.slot = pool.acquire(sequence, match);
    sequence.reuse(match?.length ?? 0);
    sequence.blocks = blocks;
    if (limits.checkpoints) sequence.marks = checkpointMarks(sequence, branch);
    return undefined;
  }

  private prefixInProgress(sequence: Sequence, running: readonly Sequence[], cached: number): Obstacle | undefined {
    if (!this.limits.shares || this.limits.checkpoints === 0) return undefined;
    for (const leader of running.filter(({ gap }) => gap > 1)) {
      const common = commonLength(sequence.tokens, 0, leader.tokens, sequence.reusable);
      const length = outsideSpans(sequence.spans, common);
      if (length < Math.max(cached + WORTH_WAITING_FOR, leader.computed + 1)) continue;
      if (this.limits.checkpoints) leader.marks.add(length);
      return { kind: "prefix", leader, length };
    }
    return undefined;
  }
}
