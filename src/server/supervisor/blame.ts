/** A request that has been given this many tokens since a fault did not cause it. */
const TOKENS_TO_CLEAR = 16;

const STRIKES_TO_SUSPECT = 2;

/**
 * Finds the request that keeps ending workers, without failing those that ran beside it. Every request that was running
 * takes a strike, and two make it a suspect. A suspect that was running alone is the cause.
 */
export class Blame {
  private readonly records = new Map<number, { strikes: number; tokens: number }>();

  /** The request to try next. The newest is the likeliest cause, since the others ran well before it came. */
  get suspect(): number | undefined {
    const suspects = [...this.records].filter(([, { strikes }]) => strikes >= STRIKES_TO_SUSPECT);
    return suspects.length > 0 ? Math.max(...suspects.map(([id]) => id)) : undefined;
  }

  /** Records a fault, and returns the request that is now known to cause it, if any. */
  strike(running: readonly number[]): number | undefined {
    for (const id of running) this.records.set(id, { strikes: (this.records.get(id)?.strikes ?? 0) + 1, tokens: 0 });
    return running.length === 1 ? running.find((id) => id === this.suspect) : undefined;
  }

  /** Records progress, and returns whether that cleared the request. */
  credit(id: number, tokens: number): boolean {
    const record = this.records.get(id);
    if (!record) return false;
    record.tokens += tokens;
    return record.tokens >= TOKENS_TO_CLEAR && this.records.delete(id);
  }

  /** Returns whether the request had a strike. */
  forget(id: number): boolean {
    return this.records.delete(id);
  }
}
