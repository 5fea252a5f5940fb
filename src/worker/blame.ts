/** A request that has been given this many tokens since a fault did not cause it. */
const TOKENS_TO_CLEAR = 16;

const STRIKES_TO_CONVICT = 2;

/**
 * Finds the request that keeps ending workers, without failing those that ran beside it. Every request that was running
 * takes a strike. One alone on two strikes is the cause; if several are, they resume one at a time.
 */
export class Blame {
  private readonly records = new Map<number, { strikes: number; tokens: number }>();

  /** Records a fault, and returns the request that is now known to cause it, if any. */
  strike(running: readonly number[]): number | undefined {
    for (const id of running) this.records.set(id, { strikes: (this.records.get(id)?.strikes ?? 0) + 1, tokens: 0 });
    const suspects = running.filter((id) => this.suspects(id));
    return suspects.length === 1 ? suspects[0] : undefined;
  }

  suspects(id: number): boolean {
    return (this.records.get(id)?.strikes ?? 0) >= STRIKES_TO_CONVICT;
  }

  /** Records progress, and returns whether that cleared the request. */
  credit(id: number, tokens: number): boolean {
    const record = this.records.get(id);
    if (!record) return false;
    record.tokens += tokens;
    return record.tokens >= TOKENS_TO_CLEAR && this.records.delete(id);
  }

  forget(id: number): void {
    this.records.delete(id);
  }
}
