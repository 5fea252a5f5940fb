import { checkpointMarks } from "./marks.ts";
import { endOf, type PrefixNode, type PrefixTree, type Reach } from "./prefix-tree.ts";
import type { Sequence } from "./sequence.ts";
import type { StateManager } from "./state.ts";
import { EXPENSIVE_CELLS, type Operation } from "./types.ts";

/** The next turn of a conversation most likely starts from its last checkpoint, and otherwise from the one before. */
const LAST_CHECKPOINTS = 2;

/** A sliding window or recurrent state is overwritten as the model reads, so a slot goes back only to checkpoints. */
export class CheckpointedState implements StateManager {
  /** Idle slots that have cells, but not the state that goes with their end. */
  private readonly stripped = new Set<number>();
  /** Least recently used first. */
  private readonly checkpoints = new Map<number, PrefixNode>();
  private nextCheckpoint = 0;

  /** It keeps at most `capacity` checkpoints, and passes the device's part of each change to `enqueue`. */
  constructor(
    private readonly capacity: number,
    private readonly tree: PrefixTree,
    private readonly enqueue: (operation: Operation) => void,
  ) {}

  canContinue(slot: number): boolean {
    return !this.stripped.has(slot);
  }

  canResume({ node, length }: Reach, idle: readonly number[]): boolean {
    const continuesThere = (slot: number) => this.tree.length(slot) === length && this.canContinue(slot);
    return length === endOf(node) && (node.checkpoint !== undefined || idle.some(continuesThere));
  }

  claim(slot: number): void {
    this.stripped.delete(slot);
  }

  abandonRestore(slot: number): void {
    this.stripped.add(slot);
  }

  strip(slot: number, position: number): void {
    this.stripped.add(slot);
    this.enqueue({ kind: "strip", slot, position });
  }

  rewind(slot: number, node: PrefixNode, position: number): void {
    const { checkpoint } = node;
    if (checkpoint === undefined) return;
    this.checkpoints.delete(checkpoint);
    this.checkpoints.set(checkpoint, node);
    this.enqueue({ kind: "rewind", slot, checkpoint, position });
  }

  markPrompt(sequence: Sequence, branch: number): void {
    if (sequence.request.reuse) sequence.marks = checkpointMarks(sequence, branch);
  }

  markPrefix(sequence: Sequence, length: number): void {
    sequence.marks.add(length);
  }

  checkpoint(slot: number, position: number): void {
    const node = this.tree.tip(slot);
    if (node.checkpoint !== undefined) return;
    if (this.checkpoints.size >= this.capacity) this.forgetLeastValuable(slot);
    node.checkpoint = this.nextCheckpoint++;
    this.checkpoints.set(node.checkpoint, node);
    this.enqueue({ kind: "checkpoint", slot, checkpoint: node.checkpoint, position });
  }

  forget(checkpoint: number): void {
    const node = this.checkpoints.get(checkpoint);
    if (node) node.checkpoint = undefined;
    this.checkpoints.delete(checkpoint);
    this.enqueue({ kind: "forget", checkpoint });
  }

  /**
   * The slot's latest checkpoint is saved, since the next turn often spells the reply differently. After a long reply
   * the state at the slot's end is saved too.
   */
  checkpointsToSave(slot: number): number[] {
    const length = this.tree.length(slot);
    const [latest = 0] = this.latestFirst(slot).map(endOf);
    const end = this.canContinue(slot) && length - latest >= EXPENSIVE_CELLS ? length : 0;
    return [latest, end].filter((each) => each >= EXPENSIVE_CELLS);
  }

  /** Cells are of no use without the checkpoint after them, so a prompt is saved whole or not at all. */
  savableLength(length: number, room: number): number {
    return length > room ? 0 : length;
  }

  private latestFirst(slot: number): PrefixNode[] {
    const path = this.tree.pathTo(this.tree.tip(slot));
    return path.filter(({ checkpoint }) => checkpoint !== undefined).reverse();
  }

  /**
   * Forgets one checkpoint, to make room for a new one of the slot `growing`. First choice is the least recently used
   * of those that are not among any slot's latest two. Next comes a slot's second latest, and only then a slot's
   * latest; of those, the one with the shortest prefix goes. The new checkpoint counts as the latest of `growing`.
   */
  private forgetLeastValuable(growing: number): void {
    const ranks = new Map<PrefixNode, number>();
    for (const slot of this.tree.slots()) {
      const highest = slot === growing ? LAST_CHECKPOINTS - 1 : LAST_CHECKPOINTS;
      for (const [index, node] of this.latestFirst(slot).slice(0, highest).entries())
        ranks.set(node, Math.max(ranks.get(node) ?? 0, highest - index));
    }
    const rank = (node: PrefixNode) => ranks.get(node) ?? 0;
    const [least] = [...this.checkpoints].sort(([, a], [, b]) => rank(a) - rank(b) || (rank(a) && endOf(a) - endOf(b)));
    if (least) this.forget(least[0]);
  }
}
