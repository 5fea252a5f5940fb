import type { Pool } from "./pool.ts";
import { endOf, type PrefixNode } from "./prefix-tree.ts";
import type { Sequence } from "./sequence.ts";
import { type Archive, type Block, EXPENSIVE_CELLS } from "./types.ts";

/** The cost of restoring a cell, as a fraction of the cost of computing it. */
const RESTORE_COST = 0.1;

/** What a request left in its slot, and how much of that the archive lacks. */
export class CachedPrompt {
  readonly slot: number;
  /** Whether work ahead renders it anew. It is then of use only if the client's next request is not the expected one. */
  replaced = false;
  /** The blocks that no save has been tried for, in order. Finding them hashes the prompt, so it is done once. */
  private untried?: Set<Block>;
  /** The lengths of the checkpoints that `untried` was made for. */
  private planned = "";
  /** These are fixed when the request ends, since no request would resume where an eviction has cut the prompt. */
  private readonly tails: number[];

  /** `clock` is what the clock of `Retention` read when the request ended. */
  constructor(
    readonly content: Sequence,
    readonly clock: number,
    private readonly pool: Pool,
    private readonly archive?: Archive,
  ) {
    this.slot = content.slot;
    this.tails = pool.state.tailsToSave(this.length, content.request.tokens.length);
  }

  get length(): number {
    return this.pool.length(this.slot);
  }

  /** Whether the next token could be computed at its end. */
  get canContinue(): boolean {
    return this.pool.state.canContinue(this.slot);
  }

  /** The last run of its cells that another slot holds too. */
  get shared(): PrefixNode | undefined {
    return this.pool.path(this.slot).findLast(({ holders }) => holders.size > 1);
  }

  /** The cells that would leave the pool with it. */
  get ownCells(): number {
    const { shared } = this;
    return this.length - (shared ? endOf(shared) : 0);
  }

  /** What it would take to get its own cells back, in cells computed. */
  get cost(): number {
    const { length, ownCells, archive } = this;
    if (!archive || ownCells < EXPENSIVE_CELLS || this.savedLength(archive) === 0) return ownCells;
    const unsaved = this.unsaved(length - ownCells, length).reduce((cells, { start, end }) => cells + end - start, 0);
    return Math.max(RESTORE_COST * ownCells, Math.min(unsaved + length - this.savedLength(archive), ownCells));
  }

  /** The blocks that are worth saving and still to be saved, of those that end after `from` and by `to`. */
  unsaved(from: number, to: number): Block[] {
    return [...this.eachUnsaved(from, to)];
  }

  /** Saves up to `most` of the unsaved blocks, and returns whether there was one. A failed save is not retried. */
  save(from: number, to: number, most = Infinity): boolean {
    const blocks = this.eachUnsaved(from, to).take(most).toArray();
    const last = blocks.at(-1);
    for (const block of this.untried ?? []) {
      if (block.end > from && block.end <= to) this.untried?.delete(block);
      if (block === last) break;
    }
    for (const block of blocks) this.pool.save(this.slot, block);
    return last !== undefined;
  }

  private *eachUnsaved(from: number, to: number): Generator<Block> {
    const { archive } = this;
    const limit = archive ? Math.min(to, this.savedLength(archive)) : 0;
    if (!archive || limit <= from) return;
    const checkpoints = this.pool.state.checkpointsToSave(this.slot);
    // The pool may have forgotten a checkpoint since, and then the state at the end takes its place.
    if (!this.untried || (this.canContinue && checkpoints.join() !== this.planned)) {
      this.untried = new Set(archive.divide(this.content, this.length, checkpoints, this.tails));
      this.planned = checkpoints.join();
    }
    for (const block of this.untried) if (block.end > from && block.end <= limit && !archive.has(block)) yield block;
  }

  /** How many of its cells the archive would take. */
  private savedLength({ room }: Archive): number {
    return this.pool.state.savableLength(this.length, room);
  }
}
