import type { Tier } from "./tier.ts";

export class RamTier implements Tier {
  /** Least recently used first. */
  private readonly blocks = new Map<string, Uint8Array>();
  private bytes = 0;

  constructor(readonly capacity: number) {}

  names(): Iterable<string> {
    return this.blocks.keys();
  }

  has(name: string): boolean {
    return this.blocks.has(name);
  }

  read(name: string): Uint8Array | undefined {
    return this.blocks.get(name);
  }

  write(name: string, state: Uint8Array): void {
    if (state.length > this.capacity) return;
    this.delete(name);
    for (const oldest of this.blocks.keys()) {
      if (this.bytes + state.length <= this.capacity) break;
      this.delete(oldest);
    }
    this.blocks.set(name, state);
    this.bytes += state.length;
  }

  touch(name: string): void {
    const state = this.blocks.get(name);
    if (state) this.write(name, state);
  }

  delete(name: string): void {
    this.bytes -= this.blocks.get(name)?.length ?? 0;
    this.blocks.delete(name);
  }
}
