/** A place that keeps blocks of state by name, and drops the least valuable to stay within its size. */
export interface Tier {
  /** In bytes; 0 once it has stopped working. */
  readonly capacity: number;
  names(): Iterable<string>;
  has(name: string): boolean;
  /** Nothing if the block has gone or is damaged. */
  read(name: string): Uint8Array | undefined;
  write(name: string, state: Uint8Array, usedAt: number): void;
  touch(name: string, usedAt: number): void;
  delete(name: string): void;
}

/** A block's name starts with the length at which it ends. The blocks of one prompt are used at one time. */
export interface Use {
  name: string;
  usedAt: number;
}

/**
 * Sorts the most recently used blocks first. A block is of no use without those before it, so within a prompt the start
 * comes before the end. A plain LRU cache would drop the start first, since that is written first.
 */
export function byValue(a: Use, b: Use): number {
  return b.usedAt - a.usedAt || endOf(a.name) - endOf(b.name);
}

export function endOf(name: string): number {
  return Number.parseInt(name, 10) || 0;
}
