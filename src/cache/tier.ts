/** A place that keeps blocks of state by name, and drops the least recently used to stay within its size. */
export interface Tier {
  /** In bytes; 0 once it has stopped working. */
  readonly capacity: number;
  names(): Iterable<string>;
  has(name: string): boolean;
  /** Nothing if the block has gone or is damaged. */
  read(name: string): Uint8Array | undefined;
  write(name: string, state: Uint8Array): void;
  /** Marks a block as used just now. */
  touch(name: string): void;
  delete(name: string): void;
}
