import type { PrefixNode, Reach } from "./prefix-tree.ts";
import type { Sequence } from "./sequence.ts";

/** Is told of a slot's checkpoint at a landmark, just before that is forgotten to make room for another. */
export type Rescue = (slot: number, length: number) => void;

/**
 * Manages what a model keeps beside its cells, which decides where a slot can be resumed. There is one manager for full
 * attention and one for the state that needs checkpoints. A sliding window and a recurrent state differ only in how the
 * device copies them, so the scheduler treats them alike.
 */
export interface StateManager {
  /** Whether the next token could be computed at an idle slot's end. */
  canContinue(slot: number): boolean;
  /** Whether a request could start from a prefix whose cells the pool holds. `idle` are the idle slots that hold it. */
  canResume(prefix: Reach, idle: readonly number[]): boolean;
  /** Notes that a request has taken a slot. It will compute or restore the state at the slot's end. */
  claim(slot: number): void;
  /** Notes that a restore has stopped early, which leaves cells without the state at their end. */
  abandonRestore(slot: number): void;
  /** Drops a slot's state, so that its cells can be trimmed to `position`. */
  strip(slot: number, position: number): void;
  /** Gives a slot the state at the end of `node`, which lies at `position`. */
  rewind(slot: number, node: PrefixNode, position: number): void;

  /** Marks where an admitted request takes checkpoints. Its prompt diverges from the cache after `branch` cells. */
  markPrompt(sequence: Sequence, branch: number): void;
  /** Makes sure that another request will be able to start from the first `length` cells of a running one. */
  markPrefix(sequence: Sequence, length: number): void;
  /** Keeps the state at a slot's end, which lies at `position`. */
  checkpoint(slot: number, position: number, rescue: Rescue): void;
  forget(checkpoint: number): void;

  /** The lengths at which the archive needs a checkpoint of an idle slot. */
  checkpointsToSave(slot: number): number[];
  /** The lengths, other than those of checkpoints, at which a later request is likely to resume a finished one. */
  tailsToSave(length: number, promptLength: number): number[];
  /** How far an idle slot has checkpoints at landmarks, other than its latest, which the next step will supersede. */
  lastingLength(slot: number): number;
  /** How many cells of a prompt are worth saving to an archive that has `room` for so many. */
  savableLength(length: number, room: number): number;
}

/** Full attention keeps nothing but cells. A slot can be trimmed to any length and continued from there. */
export const FULL_STATE: StateManager = {
  canContinue: () => true,
  canResume: () => true,
  claim() {},
  abandonRestore() {},
  strip() {},
  rewind() {},
  markPrompt() {},
  markPrefix() {},
  checkpoint() {},
  forget() {},
  checkpointsToSave: () => [],
  // The client may not send the reply back, or may repeat the prompt, whose last token is always computed.
  tailsToSave: (length, promptLength) => (length > promptLength ? [promptLength - 1, length] : [length]),
  lastingLength: () => 0,
  savableLength: Math.min,
};
