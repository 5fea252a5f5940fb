import type { Pool } from "./pool.ts";
import { continuesPast, type Reach } from "./prefix-tree.ts";
import type { Retention } from "./retention.ts";
import { byRank, type Sequence } from "./sequence.ts";
import { commonLength, outsideSpans } from "./spans.ts";
import { type Archive, EXPENSIVE_CELLS, type Limits } from "./types.ts";

/** A request waits for another to compute their common prefix only if that saves it this many tokens. */
const WORTH_WAITING_FOR = 32;

/** Why a request cannot start. */
export type Obstacle =
  /** Requests before it in rank hold the cells that it needs. */
  | { kind: "cells" }
  /** Requests after it in rank hold those cells, and can be preempted. */
  | { kind: "later requests" }
  /** Each idle slot holds a prompt that has yet to be saved. */
  | { kind: "slot" }
  /** `leader` is computing its prefix up to `length`. */
  | { kind: "prefix"; leader: Sequence; length: number };

/** Starts requests from the best state that the pool or the archive has for them. */
export class Admission {
  constructor(
    private readonly limits: Limits,
    private readonly pool: Pool,
    private readonly retention: Retention,
    private readonly archive?: Archive,
  ) {}

  /** Gives `sequence` a slot, or says what it has to wait for. */
  admit(sequence: Sequence, running: readonly Sequence[]): Obstacle | undefined {
    const { pool } = this;
    const limit = sequence.reusable;
    let match = pool.longestMatch(sequence, limit);
    const from = match?.length ?? 0;
    const obstacle = this.prefixInProgress(sequence, running, from);
    if (obstacle) return obstacle;

    const nearest = pool.longestHeld(sequence, limit);
    const held = nearest?.length ?? 0;
    const goesOn = nearest !== undefined && held < limit && continuesPast(nearest);
    const blocks = this.archive?.blocksOf(sequence, { from, held, limit }) ?? [];
    if (blocks[0]) match = pool.longestHeld(sequence, blocks[0].start);
    if (!this.fits(sequence, running, match)) {
      const earlier = running.filter((each) => byRank(each, sequence) < 0);
      return { kind: this.fits(sequence, earlier, match) ? "later requests" : "cells" };
    }

    const restores = blocks.length > 0;
    const slot = this.retention.vacate(match, restores, sequence.request.ahead);
    if (slot === undefined) return { kind: "slot" };
    pool.acquire(slot, sequence, match, restores);
    sequence.slot = slot;
    sequence.reuse(match?.length ?? 0);
    sequence.blocks = blocks;
    sequence.restoredFrom = sequence.computed;
    const start = blocks.at(-1)?.end ?? sequence.computed;
    // After a restart, only the archive knows how far an earlier prompt agreed with this one.
    const saved = limit - start >= EXPENSIVE_CELLS ? (this.archive?.savedLength(sequence, limit) ?? 0) : 0;
    const branch = Math.max(held, saved);
    if (branch > start || (goesOn && held === start)) sequence.partedAt ??= branch;
    pool.state.markPrompt(sequence, branch);
    return undefined;
  }

  /** Whether there are cells for `sequence` beside those that `others` hold and are known to need. */
  fits(sequence: Sequence, others: readonly Sequence[], match?: Reach): boolean {
    // One spare cell for each running request keeps a newcomer from being preempted at the very next step.
    const promised = others.reduce((cells, each) => cells + each.gap + 1, 0);
    const needed = promised + sequence.tokens.length - (match?.length ?? 0);
    const slots = others.map(({ slot }) => slot);
    return others.length === 0 || this.pool.pinnedCells(slots, match) + needed <= this.limits.cells;
  }

  private prefixInProgress(sequence: Sequence, running: readonly Sequence[], cached: number): Obstacle | undefined {
    for (const leader of running) {
      if (leader.gap <= 1 || leader.salt !== sequence.salt || leader.priority > sequence.priority) continue;
      const common = commonLength(sequence.tokens, 0, leader.tokens, sequence.reusable);
      const length = outsideSpans(sequence.spans, common);
      if (length < Math.max(cached + WORTH_WAITING_FOR, leader.computed + 1) || !this.pool.canCopy(length)) continue;
      this.pool.state.markPrefix(leader, length);
      leader.awaited.add(length);
      return { kind: "prefix", leader, length };
    }
    return undefined;
  }
}
