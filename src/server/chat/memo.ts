import { LRUCache } from "lru-cache";

/**
 * Remembers the latest results of slow work, but no failure. It caches promises because `LRUCache.fetch` cannot keep a
 * result of `undefined`, and fails the callers of an entry that is evicted while it is being computed.
 */
export class Memo<Value> {
  private readonly results: LRUCache<string, Promise<Value>>;

  constructor(capacity: number) {
    this.results = new LRUCache({ max: capacity });
  }

  get(key: string, compute: () => Promise<Value>): Promise<Value> {
    const known = this.results.get(key);
    if (known) return known;
    const result = compute();
    this.results.set(key, result);
    result.catch(() => this.results.delete(key));
    return result;
  }
}
