import type { Sequence } from "./sequence.ts";
import type { Request } from "./types.ts";

/** How far the requests of one priority have got. */
interface Progress {
  /** The latest round in which a request has started. */
  current: number;
  /** The same for each owner. */
  started: Map<Request["owner"], number>;
}

/**
 * Shares the slots between API keys, by start-time fair queuing. Each key has one request in a round, and rounds are
 * served in order. So a key with nothing queued joins the current round, ahead of another key's backlog.
 */
export class Rounds {
  private readonly byPriority = new Map<number, Progress>();

  /** The round of a new request, given those that run or wait. */
  next({ owner, priority = 0 }: Request, open: readonly Sequence[]): number {
    if (open.length === 0) this.byPriority.clear();
    const { current, started } = this.progressAt(priority);
    const own = open.filter((each) => each.request.owner === owner && each.priority === priority);
    const latest = own.reduce((most, { round }) => Math.max(most, round), started.get(owner) ?? -1);
    return Math.max(current, latest + 1);
  }

  start({ request: { owner }, priority, round }: Sequence): void {
    const progress = this.progressAt(priority);
    progress.current = Math.max(progress.current, round);
    progress.started.set(owner, Math.max(round, progress.started.get(owner) ?? 0));
  }

  private progressAt(priority: number): Progress {
    return this.byPriority.getOrInsertComputed(priority, () => ({ current: 0, started: new Map() }));
  }
}
