import { byValue, type Tier, type Use } from "./tier.ts";

/** Blocks in this process's memory. */
export class RamTier implements Tier {
  private readonly blocks = new Map<string, Use & { state: Uint8Array }>();
  private bytes = 0;

  constructor(readonly capacity: number) {}

  names(): Iterable<string> {
    return this.blocks.keys();
  }

  has(name: string): boolean {
    return this.blocks.has(name);
  }

  read(name: string): Uint8Array | undefined {
    return this.blocks.get(name)?.state;
  }

  write(name: string, state: Uint8Array, usedAt: number): void {
    if (state.length > this.capacity) return;
    this.delete(name);
    while (this.bytes + state.length > this.capacity) {
      this.delete(this.blocks.values().reduce((least, each) => (byValue(each, least) > 0 ? each : least)).name);
    }
    this.blocks.set(name, { name, usedAt, state });
    this.bytes += state.length;
  }

  touch(name: string, usedAt: number): void {
    const block = this.blocks.get(name);
    if (block) block.usedAt = usedAt;
  }

  delete(name: string): void {
    this.bytes -= this.read(name)?.length ?? 0;
    this.blocks.delete(name);
  }
}
