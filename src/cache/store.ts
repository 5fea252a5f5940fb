import { outsideSpans } from "../scheduler/spans.ts";
import type { Archive, Block, Content } from "../scheduler/types.ts";
import { MiB } from "../support/units.ts";
import type { DiskTier } from "./disk.ts";
import type { RamTier } from "./ram.ts";
import { endOf, type Tier } from "./tier.ts";

/** Short enough that moving one does not stall other streams, and that little is lost at a prompt's end. */
const BLOCK_CELLS = 128;

const MOST_UNWRITTEN = 128 * MiB;

/** More of one prompt than this share of the disk's limit would be swept away again. */
const REFILL_SHARE = 0.9;

/**
 * The prompt cache beyond the pool: RAM, then disk. A block is keyed on all the tokens up to its end, so prompts that
 * begin alike share blocks, and a growing conversation adds only its new ones. State that cannot be cut into blocks
 * is kept as `snapshots`: one block from the start to a checkpoint.
 */
export class PromptStore implements Archive {
  private readonly tiers: Tier[];
  private lastWrite = { end: -1, usedAt: 0 };

  constructor(
    readonly snapshots: boolean,
    private readonly ram: RamTier,
    private readonly disk?: DiskTier,
  ) {
    this.tiers = disk ? [ram, disk] : [ram];
  }

  get capacity(): number {
    return Math.max(...this.tiers.map(({ capacity }) => capacity));
  }

  get outlivesProcess(): boolean {
    return (this.disk?.capacity ?? 0) > 0;
  }

  get congested(): boolean {
    return (this.disk?.unwrittenBytes ?? 0) > MOST_UNWRITTEN;
  }

  /** The blocks that the first `length` cells of `content` would be stored as. */
  divide(content: Content, length: number): Block[] {
    if (this.snapshots) return keyed(content, [length]);
    const ends = Array.from({ length: Math.floor(length / BLOCK_CELLS) }, (_, index) => (index + 1) * BLOCK_CELLS);
    return keyed(
      content,
      ends.filter((end) => outsideSpans(content.spans, end) === end),
    );
  }

  blocksOf(content: Content, from: number, limit: number): Block[] {
    const stored = this.snapshots ? this.longestSnapshot(content, limit) : this.divide(content, limit);
    this.markUsed(stored.map(nameOf));
    const beyond = stored.filter(({ end }) => end > from);
    const missing = beyond.findIndex((block) => !this.has(block));
    return missing < 0 ? beyond : beyond.slice(0, missing);
  }

  has(block: Block): boolean {
    return this.tiers.some((tier) => tier.has(nameOf(block)));
  }

  read(block: Block): Uint8Array | undefined {
    return this.ram.read(nameOf(block)) ?? this.disk?.read(nameOf(block));
  }

  /** Returns whether any tier took the block. */
  write(block: Block, state: Uint8Array): boolean {
    const usedAt = block.start === this.lastWrite.end ? this.lastWrite.usedAt : Date.now();
    this.lastWrite = { end: block.end, usedAt };
    for (const tier of this.tiers) tier.write(nameOf(block), state, usedAt);
    return this.has(block);
  }

  discard(block: Block): void {
    for (const tier of this.tiers) tier.delete(nameOf(block));
  }

  async erase(): Promise<void> {
    // The disk knows its blocks only once it is open.
    await this.settled();
    for (const tier of this.tiers) for (const name of [...tier.names()]) tier.delete(name);
    await this.settled();
  }

  async settled(): Promise<void> {
    await this.disk?.settled();
  }

  /** Also gives the disk what it has lost or could not take at the time, since a gap makes all later blocks useless. */
  private markUsed(names: string[]): void {
    const { ram, disk } = this;
    const now = Date.now();
    let room = REFILL_SHARE * (disk?.capacity ?? 0);
    for (const name of names) {
      for (const tier of this.tiers) tier.touch(name, now);
      const state = ram.read(name);
      room -= state?.length ?? 0;
      if (state && room > 0 && !disk?.has(name)) disk?.write(name, state, now);
    }
  }

  private longestSnapshot(content: Content, limit: number): Block[] {
    const lengths = new Set(this.tiers.flatMap((tier) => [...tier.names()].map(endOf)));
    const ends = [...lengths].filter((end) => end <= limit).sort((a, b) => a - b);
    const longest = keyed(content, ends).findLast((block) => this.has(block));
    return longest ? [{ ...longest, start: 0 }] : [];
  }
}

function nameOf({ end, key }: Block): string {
  return `${end}-${key}`;
}

function keyed({ tokens }: Content, ends: number[]): Block[] {
  const hasher = new Bun.CryptoHasher("sha256");
  return ends.map((end, index) => {
    const start = ends[index - 1] ?? 0;
    hasher.update(Int32Array.from(tokens.slice(start, end)));
    return { start, end, key: hasher.copy().digest("hex").slice(0, 32) };
  });
}
