import type { Sequence } from "./sequence.ts";
import { outsideSpans } from "./spans.ts";
import type { Landmarks } from "./types.ts";

/**
 * A long prompt gets a checkpoint this often. After a change in its middle, at most this many tokens are computed
 * needlessly.
 */
export const CHECKPOINT_PERIOD = 4096;

/** The same for the start of a prompt that other conversations may share, where changes are far more common. */
export const SHARED_PERIOD = 512;

/** The opening of the assistant's turn, which the next prompt often spells differently, is shorter than this. */
const TAIL = 16;

/** A checkpoint serves for a landmark if it lies at most this far before it. */
const NEAR = 64;

/**
 * Where to take checkpoints while a prompt is computed: the places at which a later prompt is likely to diverge.
 * `branch` is where this prompt differs from the cached ones. Each checkpoint costs memory and often a step, so there are
 * few, and the shared start gets no more than the `capacity` that can be kept. `latest` is the slot's latest checkpoint.
 */
export function checkpointMarks(sequence: Sequence, branch: number, latest: number, capacity: number): Set<number> {
  const { tokens, turnEnds } = sequence.request;
  const { shared = 0, beginnings = [], question } = sequence.landmarks ?? {};
  const tail = tokens.length - TAIL;
  const landmarks = question === undefined ? beginnings : [...beginnings, question];
  const sharedPeriod = SHARED_PERIOD * Math.ceil(shared / SHARED_PERIOD / capacity);
  const others = [
    branch,
    ...turnEnds.slice(0, 1),
    ...multiples(sharedPeriod, shared),
    ...multiples(CHECKPOINT_PERIOD, tail).filter((mark) => mark > shared || sharedPeriod > CHECKPOINT_PERIOD),
  ];
  const marks = [
    ...landmarks,
    ...others.filter((mark) => !landmarks.some((landmark) => landmark <= mark && mark < landmark + TAIL)),
    ...turnEnds.slice(-2),
    ...(turnEnds.some((end) => end >= tail) ? [] : [tail]),
  ];
  const start = sequence.blocks.at(-1)?.end ?? sequence.computed;
  const usable = (mark: number) => mark >= start + TAIL && mark <= sequence.reusable;
  const chosen = marks.map((mark) => outsideSpans(sequence.spans, mark)).filter(usable);
  if (chosen.length > 0 || sequence.blocks.length > 0) return new Set(chosen);
  // A turn too short for any of those marks still gets a checkpoint, once the slot's latest one is `TAIL` tokens back.
  // Otherwise a run of short turns would leave that one far behind, and a later request would compute them all again.
  const last = outsideSpans(sequence.spans, Math.max(start + 1, marks.at(-1) ?? 0));
  return new Set(last > start && last >= latest + TAIL && last <= sequence.reusable ? [last] : []);
}

/** The landmarks, with `branch` as one more beginning if two conversations have parted there, far from any other. */
export function withBranch(landmarks: Landmarks, branch: number): Landmarks {
  const { shared, beginnings } = landmarks;
  const covered = [0, ...beginnings].some((length) => length <= branch && branch < length + SHARED_PERIOD);
  return branch > shared || covered ? landmarks : { ...landmarks, beginnings: [...beginnings, branch] };
}

/** Whether a checkpoint at `length` can stand for one at `landmark`. */
export function serves(length: number, landmark = -1): boolean {
  return length <= landmark && landmark - length <= NEAR;
}

function multiples(period: number, most: number): number[] {
  return Array.from({ length: most > 0 ? Math.floor(most / period) : 0 }, (_, index) => (index + 1) * period);
}
