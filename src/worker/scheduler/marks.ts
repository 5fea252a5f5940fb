import type { Sequence } from "./sequence.ts";
import { outsideSpans } from "./spans.ts";

/**
 * A long prompt gets a checkpoint this often. After a change in its middle, at most this many tokens are computed
 * needlessly.
 */
export const CHECKPOINT_PERIOD = 4096;

/** The opening of the assistant's turn, which the next prompt often spells differently, is shorter than this. */
const TAIL = 16;

/**
 * Where to take checkpoints while a prompt is computed: the places at which a later prompt is likely to diverge.
 * `branch` is where this prompt differs from the cached ones. Each checkpoint costs a step and memory, so there are
 * few.
 */
export function checkpointMarks(sequence: Sequence, branch: number): Set<number> {
  const { tokens, turnEnds } = sequence.request;
  const tail = tokens.length - TAIL;
  const marks = [
    branch,
    ...turnEnds.slice(0, 1),
    ...turnEnds.slice(-2),
    ...(turnEnds.some((end) => end >= tail) ? [] : [tail]),
    ...Array.from({ length: Math.floor(tail / CHECKPOINT_PERIOD) }, (_, index) => (index + 1) * CHECKPOINT_PERIOD),
  ];
  const start = sequence.blocks.at(-1)?.end ?? sequence.computed;
  const usable = (mark: number) => mark >= start + TAIL && mark <= sequence.reusable;
  return new Set(marks.map((mark) => outsideSpans(sequence.spans, mark)).filter(usable));
}
