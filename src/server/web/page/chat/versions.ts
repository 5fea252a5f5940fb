import type { Turn } from "./turns.ts";

/**
 * A conversation's turns form a tree, and are listed oldest first. This returns the path from the root that passes
 * through `chosen` and ends at its newest descendant.
 */
export function threadOf(turns: Turn[], chosen?: string): Turn[] {
  const byId = new Map(turns.map((turn) => [turn.id, turn]));
  const reached = new Set([chosen]);
  for (const { id, follows } of turns) if (reached.has(follows)) reached.add(id);
  const thread: Turn[] = [];
  let turn = turns.findLast(({ id }) => reached.has(id)) ?? turns.at(-1);
  for (; turn; turn = byId.get(turn.follows ?? "")) thread.push(turn);
  return thread.reverse();
}

/** A turn and its other versions, oldest first. */
export function versionsOf(turns: Turn[], { follows }: Turn): Turn[] {
  return turns.filter((turn) => turn.follows === follows);
}

/** Every path through the turns except `thread`. Each starts at the index `from`, where it branches off `thread`. */
export function otherThreads(turns: Turn[], thread: Turn[]): { from: number; turns: Turn[] }[] {
  const followed = new Set(turns.map(({ follows }) => follows));
  const ends = turns.filter((turn) => !followed.has(turn.id) && turn !== thread.at(-1));
  return ends.map(({ id }) => {
    const other = threadOf(turns, id);
    const from = other.findIndex((turn, index) => turn !== thread[index]);
    return { from, turns: other.slice(from) };
  });
}
