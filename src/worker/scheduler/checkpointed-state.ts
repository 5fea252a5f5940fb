import { CHECKPOINT_PERIOD, checkpointMarks, SHARED_PERIOD, serves, withBranch } from "./marks.ts";
import { endOf, type PrefixNode, type PrefixTree, type Reach } from "./prefix-tree.ts";
import type { Sequence } from "./sequence.ts";
import type { Rescue, StateManager } from "./state.ts";
import { EXPENSIVE_CELLS, type Landmarks, type Operation } from "./types.ts";

/** How much a slot needs a checkpoint. The next request most likely starts from the latest. */
const RANKS = { latest: 4, question: 3, beginning: 2, secondLatest: 1, other: 0 };

/** A sliding window or recurrent state is overwritten as the model reads, so a slot goes back only to checkpoints. */
export class CheckpointedState implements StateManager {
  /** Idle slots that have cells, but not the state that goes with their end. */
  private readonly stripped = new Set<number>();
  /** Least recently used first. */
  private readonly checkpoints = new Map<number, PrefixNode>();
  /** Those of the latest request in each slot. */
  private readonly landmarks = new Map<number, Landmarks | undefined>();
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
    sequence.landmarks &&= withBranch(sequence.landmarks, branch);
    this.landmarks.set(sequence.slot, sequence.landmarks);
    const [latest = 0] = this.latestFirst(sequence.slot).map(endOf);
    if (sequence.request.reuse) sequence.marks = checkpointMarks(sequence, branch, latest, this.capacity);
  }

  markPrefix(sequence: Sequence, length: number): void {
    sequence.marks.add(length);
  }

  checkpoint(slot: number, position: number, rescue: Rescue): void {
    const node = this.tree.tip(slot);
    if (node.checkpoint !== undefined) return;
    if (this.checkpoints.size >= this.capacity) this.forgetLeastValuable(slot, rescue);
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
   * the state at the slot's end is saved too, and so are the checkpoints at landmarks.
   */
  checkpointsToSave(slot: number): number[] {
    const length = this.tree.length(slot);
    const [latest = 0] = this.latestFirst(slot).map(endOf);
    const end = this.canContinue(slot) && length - latest >= EXPENSIVE_CELLS ? length : 0;
    const lengths = new Set([...this.atLandmarks(slot).keys().map(endOf), latest, end]);
    return [...lengths].filter((each) => each >= EXPENSIVE_CELLS);
  }

  tailsToSave(): number[] {
    return [];
  }

  lastingLength(slot: number): number {
    const [latest] = this.latestFirst(slot);
    return Math.max(
      0,
      ...this.atLandmarks(slot)
        .keys()
        .filter((node) => node !== latest)
        .map(endOf),
    );
  }

  /** Cells are of no use without the checkpoint after them, so a prompt is saved whole or not at all. */
  savableLength(length: number, room: number): number {
    return length > room ? 0 : length;
  }

  private latestFirst(slot: number): PrefixNode[] {
    const path = this.tree.pathTo(this.tree.tip(slot));
    return path.filter(({ checkpoint }) => checkpoint !== undefined).reverse();
  }

  /** A slot's checkpoints that stand for its landmarks, with their ranks. */
  private atLandmarks(slot: number): Map<PrefixNode, number> {
    const { beginnings = [], question } = this.landmarks.get(slot) ?? {};
    const nodes = this.latestFirst(slot);
    const ranked = (landmark: number | undefined, rank: number): [PrefixNode, number][] => {
      const node = nodes.find((each) => serves(endOf(each), landmark));
      return node ? [[node, rank]] : [];
    };
    return new Map([
      ...beginnings.flatMap((each) => ranked(each, RANKS.beginning)),
      ...ranked(question, RANKS.question),
    ]);
  }

  /**
   * Forgets one checkpoint of the lowest rank, to make room for a new one of the slot `growing`, which counts as its
   * latest. Within a rank, the one that saves the least work goes, so the rest stay spread over their prompts.
   */
  private forgetLeastValuable(growing: number, rescue: Rescue): void {
    const ranks = new Map<PrefixNode, number>();
    const gains = new Map<PrefixNode, number>();
    const raise = (values: Map<PrefixNode, number>, node: PrefixNode, value: number) =>
      values.set(node, Math.max(values.get(node) ?? 0, value));
    for (const slot of this.tree.slots()) {
      const byAge = slot === growing ? [RANKS.secondLatest] : [RANKS.latest, RANKS.secondLatest];
      const shared = this.landmarks.get(slot)?.shared ?? 0;
      const ends = this.latestFirst(slot).map((node) => ({ node, end: endOf(node) }));
      for (const [index, { node, end }] of ends.entries()) {
        const rank = byAge[index] ?? RANKS.other;
        // If a slot loses one of its latest, it has usually lost the older ones too.
        const spared = rank === RANKS.other ? end - (ends[index + 1]?.end ?? 0) : end;
        raise(ranks, node, rank);
        raise(gains, node, spared * (rank === RANKS.other && end <= shared ? CHECKPOINT_PERIOD / SHARED_PERIOD : 1));
      }
      for (const [node, rank] of this.atLandmarks(slot)) raise(ranks, node, rank);
    }
    const difference = (values: Map<PrefixNode, number>, a: PrefixNode, b: PrefixNode) =>
      (values.get(a) ?? 0) - (values.get(b) ?? 0);
    const [least] = [...this.checkpoints].sort(([, a], [, b]) => difference(ranks, a, b) || difference(gains, a, b));
    if (!least) return;
    const [checkpoint, node] = least;
    const needing = [...node.holders].find((slot) => this.atLandmarks(slot).has(node));
    if (needing !== undefined) rescue(needing, endOf(node));
    this.forget(checkpoint);
  }
}
