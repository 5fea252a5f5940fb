import { endOf, type PrefixNode, PrefixTree, type Reach } from "./prefix-tree.ts";
import { outsideSpans, positionAt } from "./spans.ts";
import type { Block, Content, Limits, Operation } from "./types.ts";

/** Where it cannot be copied, a shorter match than this part of a prompt is not worth another conversation's whole slot. */
const LEAST_MATCH = 0.1;

/** The next turn of a conversation most likely starts from its last checkpoint, and otherwise from the one before. */
const LAST_CHECKPOINTS = 2;

/** The slots and the cells behind them. Each change is also queued as an operation for the device. */
export class Pool {
  private operations: Operation[] = [];
  private readonly tree = new PrefixTree((checkpoint) => this.forget(checkpoint));
  private readonly busy = new Set<number>();
  /** Idle slots that have cells, but not the recurrent or window state that goes with their end. */
  private readonly stripped = new Set<number>();
  private readonly contents = new Map<number, Content>();
  /** Least recently used first. */
  private readonly checkpoints = new Map<number, PrefixNode>();
  private nextCheckpoint = 0;

  constructor(private readonly limits: Limits) {}

  get usedCells(): number {
    return this.tree.cells;
  }

  /** Whether an operation that has yet to run saves a block. */
  get willSave(): boolean {
    return this.operations.some(({ kind }) => kind === "save");
  }

  takeOperations(): Operation[] {
    const { operations } = this;
    this.operations = [];
    return operations;
  }

  length(slot: number): number {
    return this.tree.length(slot);
  }

  /** Where a slot's next cell goes. */
  end(slot: number): number {
    return this.positionIn(slot, this.length(slot));
  }

  /** The runs of cells that a slot holds, in order. */
  path(slot: number): PrefixNode[] {
    return this.tree.pathTo(this.tree.tip(slot));
  }

  /** The lowest, since some models batch consecutive ids only. */
  emptySlot(): number | undefined {
    for (let slot = 0; slot < this.limits.slots; slot++)
      if (!this.busy.has(slot) && this.length(slot) === 0) return slot;
    return undefined;
  }

  /** Whether the next token could be computed at an idle slot's end. */
  canContinue(slot: number): boolean {
    return !this.stripped.has(slot);
  }

  /** Whether a slot can get a prefix of this length from another that keeps it. */
  canCopy(length: number): boolean {
    return this.limits.shares || length >= (this.limits.leastCopy ?? Infinity);
  }

  /** Shortest first. */
  idleHolders(node: PrefixNode): number[] {
    return [...node.holders].filter((slot) => !this.busy.has(slot)).sort((a, b) => this.length(a) - this.length(b));
  }

  /** The longest prefix of `content`, up to `limit`, whose state a request could start from. */
  longestMatch(content: Content, limit: number): Reach | undefined {
    return this.reaches(content, limit).find((reach) => this.canStartFrom(reach, content));
  }

  /** The longest prefix whose cells the pool holds, whether or not a request could start from there. */
  longestHeld(content: Content, limit: number): Reach | undefined {
    return this.reaches(content, limit)[0];
  }

  /** The cells that `slots` hold, and would hold if one more started from `match`. */
  pinnedCells(slots: readonly number[], match?: Reach): number {
    const pinned = new Set(slots.flatMap((slot) => this.path(slot)));
    let cells = 0;
    for (const node of pinned) cells += node.tokens.length;
    for (const node of match ? this.tree.pathTo(match.node) : []) {
      if (!pinned.has(node)) cells += Math.max(0, Math.min(endOf(node), match?.length ?? 0) - node.start);
    }
    return cells;
  }

  /** Gives an idle slot to a request, holding `match` or nothing. With `restores`, it needs the match's cells alone. */
  acquire(slot: number, content: Content, match: Reach | undefined, restores: boolean): void {
    if (match) this.moveTo(slot, match, positionAt(content.spans, match.length), restores);
    else this.trim(slot, 0);
    this.busy.add(slot);
    this.stripped.delete(slot);
    this.contents.set(slot, content);
  }

  /** Ends a request's use of a slot, whose cells stay. One that was still being restored has no state at its end. */
  release(slot: number, restoring: boolean): void {
    this.busy.delete(slot);
    if (restoring && this.limits.checkpoints !== undefined) this.stripped.add(slot);
  }

  /** Records cells that the device has filled. */
  append(slot: number, tokens: readonly number[]): void {
    this.tree.append(slot, tokens, this.contents.get(slot)?.salt);
  }

  /** Has the device drop the rejected end of a draft, which was never appended. */
  dropFrom(slot: number, position: number): void {
    this.operations.push({ kind: "trim", slot, position });
  }

  /** Shortens an idle slot. */
  shorten(slot: number, length: number): void {
    if (length > 0 && this.limits.checkpoints !== undefined && this.canContinue(slot)) {
      this.operations.push({ kind: "strip", slot, position: this.positionIn(slot, length) });
      this.stripped.add(slot);
    }
    this.trim(slot, length);
  }

  /** Has the device copy a block of an idle slot to the archive, unless it is a checkpoint that has gone. */
  save(slot: number, block: Block): void {
    const [start, end] = [this.positionIn(slot, block.start), this.positionIn(slot, block.end)];
    const checkpoint = this.path(slot).find((node) => endOf(node) === block.end)?.checkpoint;
    const atEnd = block.end === this.length(slot) && this.canContinue(slot);
    if (block.kind === "cells" || checkpoint !== undefined || atEnd)
      this.operations.push({ kind: "save", slot, block, start, end, checkpoint });
  }

  checkpoint(slot: number): void {
    const node = this.tree.tip(slot);
    if (node.checkpoint !== undefined || !this.limits.checkpoints) return;
    if (this.checkpoints.size >= this.limits.checkpoints) this.forgetLeastValuable(slot);
    node.checkpoint = this.nextCheckpoint++;
    this.checkpoints.set(node.checkpoint, node);
    this.operations.push({ kind: "checkpoint", slot, checkpoint: node.checkpoint, position: this.end(slot) });
  }

  /** Longest first. */
  private reaches(content: Content, limit: number): Reach[] {
    return this.tree
      .reaches(content, limit)
      .map(({ node, length }) => ({ node, length: outsideSpans(content.spans, length) }))
      .filter(({ length }) => length > 0)
      .sort((a, b) => b.length - a.length);
  }

  private canStartFrom({ node, length }: Reach, content: Content): boolean {
    const idle = this.idleHolders(node);
    const available = this.canCopy(length) || (idle.length > 0 && length >= LEAST_MATCH * content.tokens.length);
    if (!available || this.limits.checkpoints === undefined) return available;
    if (length !== endOf(node)) return false;
    return node.checkpoint !== undefined || idle.some((slot) => this.continuesAt(slot, length));
  }

  private moveTo(slot: number, { node, length }: Reach, position: number, restores: boolean): void {
    const { holders, checkpoint } = node;
    if (holders.has(slot) && this.continuesAt(slot, length) && !restores) return;
    const [from = slot] = holders.has(slot) ? [] : holders;
    const copiesAll = from !== slot && !this.limits.shares;
    if (from !== slot) {
      this.trim(slot, 0);
      this.tree.share(from, slot, length);
      this.operations.push({ kind: "copy", from, slot, position: copiesAll ? -1 : position });
    }
    // A copy brings the source's latest recurrent state whatever its range, and only those window cells
    // that the source still has. So both are replaced.
    if (restores && this.limits.checkpoints !== undefined) {
      this.operations.push({ kind: "strip", slot, position });
    } else if (checkpoint !== undefined) {
      this.checkpoints.delete(checkpoint);
      this.checkpoints.set(checkpoint, node);
      this.operations.push({ kind: "rewind", slot, checkpoint, position });
    }
    // Only the device has the rest of a whole copy. It goes after the rewind, since recurrent state cannot be trimmed.
    if (copiesAll) this.operations.push({ kind: "trim", slot, position });
    else this.trim(slot, length);
  }

  private trim(slot: number, length: number): void {
    if (this.length(slot) === length) return;
    this.operations.push({ kind: "trim", slot, position: this.positionIn(slot, length) });
    this.tree.trim(slot, length);
  }

  /**
   * Forgets one checkpoint, to make room for a new one of the slot `growing`. First choice is the least recently used of
   * those that are not among any slot's latest two. Next comes a slot's second latest, and only then a slot's latest; of
   * those, the one with the shortest prefix goes. The new checkpoint counts as the latest of `growing`.
   */
  private forgetLeastValuable(growing: number): void {
    const ranks = new Map<PrefixNode, number>();
    for (const slot of this.contents.keys()) {
      const latestFirst = this.path(slot)
        .filter(({ checkpoint }) => checkpoint !== undefined)
        .reverse();
      const highest = slot === growing ? LAST_CHECKPOINTS - 1 : LAST_CHECKPOINTS;
      for (const [index, node] of latestFirst.slice(0, highest).entries())
        ranks.set(node, Math.max(ranks.get(node) ?? 0, highest - index));
    }
    const rank = (node: PrefixNode) => ranks.get(node) ?? 0;
    const [least] = [...this.checkpoints].sort(([, a], [, b]) => rank(a) - rank(b) || (rank(a) && endOf(a) - endOf(b)));
    if (least) this.forget(least[0]);
  }

  private forget(checkpoint: number): void {
    const node = this.checkpoints.get(checkpoint);
    if (node) node.checkpoint = undefined;
    this.checkpoints.delete(checkpoint);
    this.operations.push({ kind: "forget", checkpoint });
  }

  private continuesAt(slot: number, length: number): boolean {
    return this.length(slot) === length && this.canContinue(slot);
  }

  private positionIn(slot: number, length: number): number {
    return positionAt(this.contents.get(slot)?.spans ?? [], length);
  }
}
