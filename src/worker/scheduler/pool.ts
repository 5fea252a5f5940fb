import { CheckpointedState } from "./checkpointed-state.ts";
import { endOf, type PrefixNode, PrefixTree, type Reach } from "./prefix-tree.ts";
import { outsideSpans, positionAt } from "./spans.ts";
import { FULL_STATE, type Rescue, type StateManager } from "./state.ts";
import type { Block, Content, Limits, Operation, SlotEnd } from "./types.ts";

/**
 * A prefix that cannot be copied can be had only by taking its slot from another conversation. That is done only if the
 * prefix is at least this fraction of the new prompt.
 */
const LEAST_MATCH = 0.1;

/** The slots and the cells behind them. Each change is also queued as an operation for the device. */
export class Pool {
  readonly state: StateManager;
  private readonly operations: Operation[] = [];
  private readonly tree = new PrefixTree((checkpoint) => this.state.forget(checkpoint));
  private readonly busy = new Set<number>();
  private readonly contents = new Map<number, Content>();

  constructor(private readonly limits: Limits) {
    const { checkpoints } = limits;
    const enqueue = (operation: Operation) => this.operations.push(operation);
    this.state = checkpoints ? new CheckpointedState(checkpoints, this.tree, enqueue) : FULL_STATE;
  }

  get usedCells(): number {
    return this.tree.cells;
  }

  /** Whether an operation that has yet to run saves a block. */
  get willSave(): boolean {
    return this.operations.some(({ kind }) => kind === "save");
  }

  takeOperations(): Operation[] {
    return this.operations.splice(0);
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

  /** The empty slot with the lowest id, since llama.cpp batches some models only over consecutive ids. */
  emptySlot(): number | undefined {
    for (let slot = 0; slot < this.limits.slots; slot++)
      if (!this.busy.has(slot) && this.length(slot) === 0) return slot;
    return undefined;
  }

  /**
   * Where each slot ends, for those whose end llama.cpp can confirm. It finds the end from a slot's window or recurrent
   * state, which a stripped slot lacks. It also cannot tell where an image ends, whose cells may all have one position.
   */
  slotEnds(): SlotEnd[] {
    return Array.from({ length: this.limits.slots }, (_, slot) => slot)
      .filter((slot) => this.length(slot) === 0 || (this.state.canContinue(slot) && !this.endsWithSpan(slot)))
      .map((slot) => ({ slot, position: this.end(slot) }));
  }

  /** Whether a slot can get a prefix of this length from another that keeps it. */
  canCopy(length: number): boolean {
    return this.limits.shares || length >= (this.limits.leastCopy ?? Infinity);
  }

  /** The idle slots that hold a node, the shortest first. */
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

  /**
   * Gives an idle slot to a request, and makes it hold `match`, or nothing. If the request `restores` blocks after the
   * match, it needs only the match's cells, because the state comes from the archive.
   */
  acquire(slot: number, content: Content, match: Reach | undefined, restores: boolean): void {
    if (match) this.moveTo(slot, match, positionAt(content.spans, match.length), restores);
    else this.trim(slot, 0);
    this.busy.add(slot);
    this.state.claim(slot);
    this.contents.set(slot, content);
  }

  /** Ends a request's use of a slot, whose cells stay. One that was still being restored has no state at its end. */
  release(slot: number, restoring: boolean): void {
    this.busy.delete(slot);
    if (restoring) this.state.abandonRestore(slot);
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
    if (length > 0 && this.state.canContinue(slot)) this.state.strip(slot, this.positionIn(slot, length));
    this.trim(slot, length);
  }

  /** Has the device copy a block of a slot to the archive. A checkpoint that has been forgotten is skipped. */
  save(slot: number, block: Block): void {
    const [start, end] = [this.positionIn(slot, block.start), this.positionIn(slot, block.end)];
    const checkpoint = this.path(slot).find((node) => endOf(node) === block.end)?.checkpoint;
    const atEnd = this.continuesAt(slot, block.end);
    if (block.kind === "cells" || checkpoint !== undefined || atEnd)
      this.operations.push({ kind: "save", slot, block, start, end, checkpoint });
  }

  /** What the latest request in a slot holds. */
  contentOf(slot: number): Content | undefined {
    return this.contents.get(slot);
  }

  checkpoint(slot: number, rescue: Rescue): void {
    this.state.checkpoint(slot, this.end(slot), rescue);
  }

  /** The prefixes of `content` whose cells the pool holds, the longest first. */
  private reaches(content: Content, limit: number): Reach[] {
    return this.tree
      .reaches(content, limit)
      .map(({ node, length }) => ({ node, length: outsideSpans(content.spans, length) }))
      .filter(({ length }) => length > 0)
      .sort((a, b) => b.length - a.length);
  }

  private canStartFrom(prefix: Reach, content: Content): boolean {
    const { node, length } = prefix;
    const idle = this.idleHolders(node);
    const available = this.canCopy(length) || (idle.length > 0 && length >= LEAST_MATCH * content.tokens.length);
    return available && this.state.canResume(prefix, idle);
  }

  private moveTo(slot: number, { node, length }: Reach, position: number, restores: boolean): void {
    const { holders } = node;
    if (holders.has(slot) && this.continuesAt(slot, length) && !restores) return;
    const [from = slot] = holders.has(slot) ? [] : holders;
    const copiesAll = from !== slot && !this.limits.shares;
    if (from !== slot) {
      this.trim(slot, 0);
      this.tree.share(from, slot, length);
      this.operations.push({ kind: "copy", from, slot, position: copiesAll ? -1 : position });
    }
    // Whatever its range, a copy brings the source's latest recurrent state, and only those window cells that the
    // source still has. So that state is replaced, by the archive's or by a checkpoint.
    if (restores) this.state.strip(slot, position);
    else this.state.rewind(slot, node, position);
    // The tree has only the prefix, but the device has copied the whole slot. The rest is trimmed after the rewind,
    // since a recurrent state cannot be trimmed.
    if (copiesAll) this.operations.push({ kind: "trim", slot, position });
    else this.trim(slot, length);
  }

  private trim(slot: number, length: number): void {
    if (this.length(slot) === length) return;
    this.operations.push({ kind: "trim", slot, position: this.positionIn(slot, length) });
    this.tree.trim(slot, length);
  }

  private endsWithSpan(slot: number): boolean {
    return this.contents.get(slot)?.spans.some(({ start, cells }) => start + cells === this.length(slot)) ?? false;
  }

  private continuesAt(slot: number, length: number): boolean {
    return this.length(slot) === length && this.state.canContinue(slot);
  }

  private positionIn(slot: number, length: number): number {
    return positionAt(this.contents.get(slot)?.spans ?? [], length);
  }
}
