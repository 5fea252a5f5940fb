/** Remembers the latest results of slow work. A failure is not remembered. */
export class Memo<Value> {
  private readonly results = new Map<string, Promise<Value>>();

  constructor(private readonly capacity: number) {}

  get(key: string, compute: () => Promise<Value>): Promise<Value> {
    let result = this.results.get(key);
    if (!result) {
      result = compute();
      result.catch(() => this.results.delete(key));
    }
    this.results.delete(key);
    this.results.set(key, result);
    const [oldest] = this.results.keys();
    if (this.results.size > this.capacity && oldest !== undefined) this.results.delete(oldest);
    return result;
  }
}
