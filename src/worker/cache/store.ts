import type { EraseScope } from "../../common/inference/inference.ts";
import { MiB } from "../../common/support/units.ts";
import type { Archive, Block, Content } from "../scheduler/types.ts";
import { BLOCK_CELLS, divide, keysAt } from "./blocks.ts";
import type { DiskTier } from "./disk.ts";
import type { RamTier } from "./ram.ts";
import { endOf, type Tier } from "./tier.ts";

/** Saving that can wait does so while the disk is this far behind. */
const CONGESTED_BYTES = 128 * MiB;

/** More of one prompt than this share of the disk's limit would be swept away again. */
const REFILL_SHARE = 0.9;

/** The prompt cache beyond the pool: RAM, then disk. A `checkpointed` model resumes only where one was saved. */
export class PromptStore {
  private readonly tiers: Tier[];
  private lastWrite = { end: -1, usedAt: 0 };

  constructor(
    readonly checkpointed: boolean,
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
    return (this.disk?.unwrittenBytes ?? 0) > CONGESTED_BYTES;
  }

  /** Whether the disk is still waiting for the weights to be hashed. */
  get opening(): boolean {
    return this.disk?.isOpen === false;
  }

  blocksOf(...[content, { from, held, limit }]: Parameters<Archive["blocksOf"]>): Block[] {
    if (this.checkpointed) return this.toCheckpoint(content, from, held, limit);
    const blocks = divide(content, limit);
    this.markUsed(blocks);
    const beyond = blocks.filter(({ end }) => end > from);
    const missing = beyond.findIndex((block) => !this.has(block));
    return missing < 0 ? beyond : beyond.slice(0, missing);
  }

  has(block: Block): boolean {
    return this.tiers.some((tier) => tier.has(this.nameOf(block)));
  }

  read(block: Block): Uint8Array | undefined {
    return this.ram.read(this.nameOf(block)) ?? this.disk?.read(this.nameOf(block));
  }

  /** Whether `read` would not wait for the disk. */
  isAtHand(block: Block): boolean {
    return this.ram.has(this.nameOf(block)) || this.disk?.isAtHand(this.nameOf(block)) !== false;
  }

  readAhead(blocks: readonly Block[]): void {
    this.disk?.readAhead(blocks.map((block) => this.nameOf(block)).filter((name) => !this.ram.has(name)));
  }

  /** Returns whether any tier took the block. */
  write(block: Block, state: Uint8Array): boolean {
    const usedAt = block.start === this.lastWrite.end ? this.lastWrite.usedAt : Date.now();
    this.lastWrite = { end: block.end, usedAt };
    for (const tier of this.tiers) tier.write(this.nameOf(block), state, usedAt);
    return this.has(block);
  }

  discard(block: Block): void {
    for (const tier of this.tiers) tier.delete(this.nameOf(block));
  }

  async erase(scope: EraseScope = "all"): Promise<void> {
    for (const name of [...this.ram.names()]) this.ram.delete(name);
    if (scope === "all") await this.disk?.erase();
  }

  async settled(): Promise<void> {
    await this.disk?.settled();
  }

  /** Also gives the disk what it has lost or could not take at the time, since a gap makes all later blocks useless. */
  private markUsed(blocks: Block[]): void {
    const { ram, disk } = this;
    const now = Date.now();
    let room = REFILL_SHARE * (disk?.capacity ?? 0);
    for (const name of blocks.map((block) => this.nameOf(block))) {
      for (const tier of this.tiers) tier.touch(name, now);
      const state = ram.read(name);
      room -= state?.length ?? 0;
      if (state && room > 0 && !disk?.has(name)) disk?.write(name, state, now);
    }
  }

  /** The blocks up to the furthest checkpoint or snapshot of `content` that can be reached. */
  private toCheckpoint(content: Content, from: number, held: number, limit: number): Block[] {
    if (limit < BLOCK_CELLS) return [];
    const names = this.tiers.flatMap((tier) => [...tier.names()].filter((name) => !name.endsWith("-cells")));
    const ends = [...new Set(names.map(endOf))].filter((end) => end <= limit).sort((a, b) => a - b);
    for (const { end, key } of keysAt(content, ends).reverse()) {
      const snapshot: Block = { kind: "snapshot", key, start: 0, end };
      const inBlocks = this.has({ kind: "checkpoint", key, start: end, end });
      if (!inBlocks && !this.has(snapshot)) continue;
      const blocks = inBlocks ? divide(content, end, [end]) : [snapshot];
      this.markUsed(blocks);
      if (end <= from) break;
      const needed = blocks.filter((block) => block.end > held || block.kind !== "cells");
      if (needed.every((block) => this.has(block))) return needed;
    }
    return [];
  }

  /** For a model with checkpoints, the bare name is a snapshot's. */
  private nameOf({ kind, end, key }: Block): string {
    return this.checkpointed && kind !== "snapshot" ? `${end}-${key}-${kind}` : `${end}-${key}`;
  }
}
