import { endOf, type PrefixNode, PrefixTree, type Reach } from "./prefix-tree.ts";
import { outsideSpans, positionAt } from "./spans.ts";
import type { Content, Limits, Operation, Span } from "./types.ts";

/** A slot that no request is using, and what it still holds. */
export interface CachedPrompt extends Content {
  slot: number;
  /** The deepest checkpoint on its path. */
  checkpoint?: { id: number; length: number };
}

/** A new request takes a cached slot over, instead of sharing with it, if it would drop at most this much of it. */
const TAKEOVER_LOSS = 0.1;

/** Cached prompts give up cells from their end, at least this many at a time. */
const EVICTION_STEP = 256;

/** The slots and the cells behind them. Each change is also queued as an operation for the device. */
export class Pool {
  private operations: Operation[] = [];
  private readonly tree = new PrefixTree((checkpoint) => this.forget(checkpoint));
  /** Slots without a request, least recently used first. */
  private readonly idle: Set<number>;
  private readonly spans = new Map<number, readonly Span[]>();
  /** Least recently used first. */
  private readonly checkpoints = new Map<number, PrefixNode>();
  private nextCheckpoint = 0;

  constructor(private readonly limits: Limits) {
    this.idle = new Set(Array.from({ length: limits.slots }, (_, slot) => slot));
  }

  get usedCells(): number {
    return this.tree.cells;
  }

  takeOperations(): Operation[] {
    const { operations } = this;
    this.operations = [];
    return operations;
  }

  /** The longest prefix of `content`, up to `limit`, whose state a request could start from. */
  longestMatch(content: Content, limit: number): Reach | undefined {
    return this.tree
      .reaches(content.tokens, limit)
      .map(({ node, length }) => ({ node, length: outsideSpans(content.spans, length) }))
      .filter((reach) => reach.length > 0 && this.canStartFrom(reach, content))
      .sort((a, b) => b.length - a.length)[0];
  }

  /** How far `content` follows what the pool holds, whether or not a request could start from there. */
  commonLength(content: Content, limit: number): number {
    const lengths = this.tree.reaches(content.tokens, limit).map(({ length }) => length);
    return outsideSpans(content.spans, Math.max(0, ...lengths));
  }

  /** The cells that running requests hold, and would hold if one more started from `match`. */
  pinnedCells(match?: Reach): number {
    const busy = [...this.spans.keys()].filter((slot) => !this.idle.has(slot));
    const pinned = new Set(busy.flatMap((slot) => this.tree.pathTo(this.tree.tip(slot))));
    let cells = 0;
    for (const node of pinned) cells += node.tokens.length;
    for (const node of match ? this.tree.pathTo(match.node) : []) {
      if (!pinned.has(node)) cells += Math.max(0, Math.min(endOf(node), match?.length ?? 0) - node.start);
    }
    return cells;
  }

  /** Gives a request a slot that holds `match`, or nothing. */
  acquire(content: Content, match?: Reach): number {
    const slot = (match && this.slotToTakeOver(match)) ?? this.leastValuableSlot();
    this.idle.delete(slot);
    if (match) this.moveTo(slot, match, positionAt(content.spans, match.length));
    else this.trim(slot, 0);
    this.spans.set(slot, content.spans);
    return slot;
  }

  /** Ends a request's use of a slot. Its content stays as a cached prompt. */
  release(slot: number): void {
    this.idle.add(slot);
  }

  /** Records cells that the device has filled. */
  append(slot: number, tokens: readonly number[]): void {
    this.tree.append(slot, tokens);
  }

  /** Has the device drop the rejected end of a draft, which was never appended. */
  dropFrom(slot: number, position: number): void {
    this.operations.push({ kind: "trim", slot, position });
  }

  checkpoint(slot: number): void {
    const node = this.tree.tip(slot);
    if (node.checkpoint !== undefined || !this.limits.checkpoints) return;
    const [oldest] = this.checkpoints.keys();
    if (oldest !== undefined && this.checkpoints.size >= this.limits.checkpoints) this.forget(oldest);
    node.checkpoint = this.nextCheckpoint++;
    this.checkpoints.set(node.checkpoint, node);
    this.operations.push({ kind: "checkpoint", slot, checkpoint: node.checkpoint });
  }

  /** Gives up cached prompts, least recently used first, until at most `cells` are in use or none is left. */
  shrinkTo(cells: number): void {
    // A slot that ends inside another's path frees nothing until that one has gone, so it waits its turn.
    while (this.usedCells > cells) {
      const cached = [...this.idle].filter((slot) => this.tree.length(slot) > 0);
      const slot = cached.find((each) => this.tree.tip(each).holders.size === 1) ?? cached[0];
      if (slot === undefined) return;
      const wanted = this.tree.length(slot) - Math.max(this.usedCells - cells, EVICTION_STEP);
      const length = outsideSpans(this.spans.get(slot) ?? [], Math.max(wanted, this.tree.tip(slot).start));
      this.trim(slot, this.limits.checkpoints === undefined ? length : 0);
    }
  }

  /** Most recently used first. */
  cachedPrompts(): CachedPrompt[] {
    return [...this.idle].reverse().flatMap((slot) => {
      const path = this.tree.pathTo(this.tree.tip(slot));
      if (path.length === 0) return [];
      const marked = path.findLast((node) => node.checkpoint !== undefined);
      const checkpoint =
        marked?.checkpoint === undefined ? undefined : { id: marked.checkpoint, length: endOf(marked) };
      return { slot, tokens: path.flatMap((node) => node.tokens), spans: this.spans.get(slot) ?? [], checkpoint };
    });
  }

  private canStartFrom(reach: Reach, content: Content): boolean {
    // Without sharing, a short match would cost another conversation its whole slot.
    const available =
      this.limits.shares ||
      (this.idleHolders(reach.node).length > 0 && reach.length >= TAKEOVER_LOSS * content.tokens.length);
    if (!available || this.limits.checkpoints === undefined) return available;
    if (reach.length !== endOf(reach.node)) return false;
    return reach.node.checkpoint !== undefined || this.idleHolders(reach.node).some((slot) => this.endsAt(slot, reach));
  }

  private slotToTakeOver(match: Reach): number | undefined {
    const [shortest] = this.idleHolders(match.node);
    if (shortest === undefined || !this.limits.shares) return shortest;
    return match.length >= (1 - TAKEOVER_LOSS) * this.tree.length(shortest) ? shortest : undefined;
  }

  /** The lowest empty slot, since some models batch consecutive ids only; else the least recently used. */
  private leastValuableSlot(): number {
    const empty = [...this.idle].filter((slot) => this.tree.length(slot) === 0);
    const [slot] = empty.length > 0 ? [Math.min(...empty)] : this.idle;
    if (slot === undefined) throw new Error("more requests are running than there are slots");
    return slot;
  }

  private moveTo(slot: number, match: Reach, position: number): void {
    const { holders, checkpoint } = match.node;
    if (holders.has(slot) && this.endsAt(slot, match)) return;
    const [from = slot] = holders.has(slot) ? [] : holders;
    if (from !== slot) {
      this.trim(slot, 0);
      this.tree.share(from, slot, match.length);
      this.operations.push({ kind: "copy", from, slot, position });
    }
    // A copy brings the source's latest recurrent state whatever its range, and shared window cells are never
    // recycled. The checkpoint replaces both.
    if (checkpoint !== undefined) {
      this.checkpoints.delete(checkpoint);
      this.checkpoints.set(checkpoint, match.node);
      this.operations.push({ kind: "rewind", slot, checkpoint });
    }
    this.trim(slot, match.length);
  }

  private trim(slot: number, length: number): void {
    if (this.tree.length(slot) === length) return;
    this.operations.push({ kind: "trim", slot, position: positionAt(this.spans.get(slot) ?? [], length) });
    this.tree.trim(slot, length);
  }

  private forget(checkpoint: number): void {
    const node = this.checkpoints.get(checkpoint);
    if (node) node.checkpoint = undefined;
    this.checkpoints.delete(checkpoint);
    this.operations.push({ kind: "forget", checkpoint });
  }

  /** Shortest first. */
  private idleHolders(node: PrefixNode): number[] {
    const holders = [...node.holders].filter((slot) => this.idle.has(slot));
    return holders.sort((a, b) => this.tree.length(a) - this.tree.length(b));
  }

  private endsAt(slot: number, { length }: Reach): boolean {
    return this.tree.length(slot) === length;
  }
}
