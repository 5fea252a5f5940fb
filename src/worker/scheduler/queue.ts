import type { Admission, Obstacle } from "./admission.ts";
import type { Retention } from "./retention.ts";
import { insertByRank, type Sequence } from "./sequence.ts";

/** The requests that wait, and which of them starts next. One that cannot start does not hold up those behind it. */
export class Queue {
  /** In the order of rank. */
  private readonly waiting: Sequence[] = [];
  /** Why each request could not start. It is remembered so that each step need not look every prompt up again. */
  private readonly obstacles = new Map<Sequence, Obstacle>();

  constructor(
    private readonly admission: Admission,
    private readonly retention: Retention,
  ) {}

  get size(): number {
    return this.waiting.length;
  }

  /** Whether a request waits for a cached prompt to be saved. */
  get needsSlot(): boolean {
    return this.retention.pressed && this.obstacles.values().some(({ kind }) => kind === "slot");
  }

  add(sequence: Sequence, obstacle?: Obstacle): void {
    insertByRank(this.waiting, sequence);
    if (obstacle) this.obstacles.set(sequence, obstacle);
  }

  remove(sequence: Sequence): void {
    this.waiting.splice(this.waiting.indexOf(sequence), 1);
    this.obstacles.delete(sequence);
  }

  /** Has every request try again, now that a running one has given back its slot and cells. */
  retry(): void {
    for (const [sequence, { kind }] of this.obstacles) if (kind !== "prefix") this.obstacles.delete(sequence);
  }

  /**
   * Admits the first request that can start. `preempt` stops the last of `running`, to make room for one that outranks
   * it.
   */
  admitNext(running: readonly Sequence[], preempt: () => void): Sequence | undefined {
    let full = false;
    for (const sequence of this.waiting) {
      let obstacle = this.standing(sequence, running);
      // In a full pool, only a request that fits whole is worth looking up in the caches.
      if (!obstacle && full && !this.admission.fits(sequence, running)) obstacle = { kind: "cells" };
      obstacle ??= this.admission.admit(sequence, running);
      while (obstacle?.kind === "later requests") {
        preempt();
        obstacle = this.admission.admit(sequence, running);
      }
      if (!obstacle) {
        this.remove(sequence);
        return sequence;
      }
      this.obstacles.set(sequence, obstacle);
      if (obstacle.kind === "slot") break;
      full ||= obstacle.kind === "cells";
    }
    return undefined;
  }

  /** The obstacle that a request met before, if that still holds. */
  private standing(sequence: Sequence, running: readonly Sequence[]): Obstacle | undefined {
    const obstacle = this.obstacles.get(sequence);
    if (obstacle?.kind === "slot") return this.retention.pressed ? obstacle : undefined;
    if (obstacle?.kind !== "prefix") return running.length > 0 ? obstacle : undefined;
    return running.includes(obstacle.leader) && obstacle.leader.computed < obstacle.length ? obstacle : undefined;
  }
}
