import type { EraseScope } from "../../common/inference/inference.ts";
import { MiB } from "../../common/support/units.ts";
import { serves } from "../scheduler/marks.ts";
import { type Archive, type Block, type Content, EXPENSIVE_CELLS } from "../scheduler/types.ts";
import { Beginnings } from "./beginnings.ts";
import { BLOCK_CELLS, divide, keysAt } from "./blocks.ts";
import type { DiskTier } from "./disk.ts";
import type { RamTier } from "./ram.ts";
import { endOf, type Tier } from "./tier.ts";

/** While the disk has this many bytes still to write, saves that are not urgent are put off. */
const CONGESTED_BYTES = 128 * MiB;

/** At most this fraction of the disk's limit is rewritten for one prompt, since a sweep would delete any more. */
const REFILL_FRACTION = 0.9;

/** The prompt cache beyond the pool: RAM, then disk. A `checkpointed` model resumes only where one was saved. */
export class PromptStore {
  readonly beginnings?: Beginnings;
  private readonly tiers: Tier[];
  /** The blocks that the disk was too far behind to take, with their times of use. */
  private readonly refused = new Map<string, number>();
  private lastWrite = { end: -1, usedAt: 0 };

  constructor(
    readonly checkpointed: boolean,
    private readonly ram: RamTier,
    private readonly disk?: DiskTier,
  ) {
    this.tiers = disk ? [ram, disk] : [ram];
    this.beginnings = disk && new Beginnings(ram, disk);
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
    this.countBeginning(content, from, limit);
    if (limit < BLOCK_CELLS) return [];
    return this.checkpointed ? this.toCheckpoint(content, from, held, limit) : this.toLastCell(content, from, limit);
  }

  savedLength(content: Content, limit: number): number {
    // Without checkpoints a request starts wherever the saved cells end, so `blocksOf` has said it all.
    const blocks = this.checkpointed ? divide(content, limit) : [];
    return blocks.find((block) => !this.has(block))?.start ?? blocks.at(-1)?.end ?? 0;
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
    // Consecutive blocks get one time of use, so that a tier drops the end of their prompt before its start.
    const usedAt = block.start === this.lastWrite.end ? this.lastWrite.usedAt : Date.now();
    // The block after a tail starts where the tail does.
    this.lastWrite = { end: this.isTail(block.end) ? block.start : block.end, usedAt };
    const name = this.nameOf(block);
    for (const tier of this.tiers) tier.write(name, state, usedAt);
    if (this.outlivesProcess && !this.disk?.has(name)) this.refused.set(name, usedAt);
    return this.has(block);
  }

  /** Gives the disk one block that it has refused and that RAM still holds. Returns whether there was one. */
  catchUp(): boolean {
    for (const [name, usedAt] of this.refused) {
      this.refused.delete(name);
      const state = this.ram.read(name);
      if (!state || this.disk?.has(name)) continue;
      this.disk?.write(name, state, usedAt);
      return true;
    }
    return false;
  }

  discard(block: Block): void {
    for (const tier of this.tiers) tier.delete(this.nameOf(block));
  }

  async erase(scope: EraseScope = "all"): Promise<void> {
    this.beginnings?.forget();
    for (const name of [...this.ram.names()]) this.ram.delete(name);
    if (scope === "all") await this.disk?.erase();
  }

  async settled(): Promise<void> {
    await this.disk?.settled();
  }

  /**
   * Marks blocks as just used. Those that RAM has and the disk lacks are written to disk again, because one missing
   * block makes all later ones useless.
   */
  private markUsed(blocks: Block[]): void {
    const { ram, disk } = this;
    const now = Date.now();
    let room = REFILL_FRACTION * (disk?.capacity ?? 0);
    for (const name of blocks.map((block) => this.nameOf(block))) {
      for (const tier of this.tiers) tier.touch(name, now);
      const state = ram.read(name);
      room -= state?.length ?? 0;
      if (state && room > 0 && !disk?.has(name)) disk?.write(name, state, now);
    }
  }

  /** Counts a use of a prompt's beginning, unless the pool holds more of its conversation than that. */
  private countBeginning(content: Content, from: number, limit: number): void {
    const { shared = 0, beginnings = [] } = content.landmarks ?? {};
    const lengths = beginnings.filter((length) => length >= EXPENSIVE_CELLS && length <= limit);
    if (lengths.length === 0 || from > Math.max(shared, ...lengths)) return;
    const blocks = divide(content, Math.max(...lengths), this.checkpointed ? lengths.slice(-1) : []);
    this.beginnings?.count(blocks.map((block) => this.nameOf(block)));
  }

  /**
   * The whole blocks up to the first that is missing, and then the longest tail that follows them. Tails that `content`
   * has outgrown are deleted, or a conversation would leave some behind with every turn.
   */
  private toLastCell(content: Content, from: number, limit: number): Block[] {
    const tailEnds = this.savedEnds(limit, (name) => this.isTail(endOf(name)));
    const blocks = divide(content, limit, [], tailEnds);
    const whole = blocks.filter(({ end }) => !this.isTail(end));
    const tails = blocks.filter((block) => this.isTail(block.end) && this.has(block));
    const beyond = whole.filter(({ end }) => end > from);
    const missing = beyond.findIndex((block) => !this.has(block));
    const found = missing < 0 ? beyond : beyond.slice(0, missing);
    const reached = found.at(-1)?.end ?? from;
    const tail = tails.findLast(({ start, end }) => start <= reached && end > reached);
    const outgrown = ({ end }: Block) => end < (tail?.end ?? reached);
    for (const each of tails.filter(outgrown)) this.discard(each);
    this.markUsed([...whole, ...tails.filter((each) => !outgrown(each))]);
    return tail ? [...found, tail] : found;
  }

  /** The blocks up to the furthest saved checkpoint of `content` for which no cells are missing. */
  private toCheckpoint(content: Content, from: number, held: number, limit: number): Block[] {
    const ends = this.savedEnds(limit, (name) => name.endsWith("-checkpoint"));
    const saved = keysAt(content, ends)
      .filter(({ end, key }) => this.has({ kind: "checkpoint", key, start: end, end }))
      .map(({ end }) => end);
    const { shared = 0, beginnings = [], question } = content.landmarks ?? {};
    // Checkpoints at landmarks count as used for as long as their conversation goes on.
    const lasting = saved.filter((end) => end <= shared || [...beginnings, question].some((each) => serves(end, each)));
    for (const end of saved.toReversed()) {
      const blocks = divide(content, end, [end]);
      this.markUsed(lasting.length > 0 ? divide(content, end, [...lasting, end]) : blocks);
      if (end <= from) break;
      const needed = blocks.filter((block) => block.end > held || block.kind !== "cells");
      if (needed.every((block) => this.has(block))) return needed;
    }
    return [];
  }

  /** The lengths up to `limit`, rising, at which a `wanted` block of any prompt ends. */
  private savedEnds(limit: number, wanted: (name: string) => boolean): number[] {
    const names = this.tiers.flatMap((tier) => [...tier.names()].filter(wanted));
    return [...new Set(names.map(endOf))].filter((end) => end <= limit).sort((a, b) => a - b);
  }

  /** Whether a block that ends here is a tail: the cells that a prompt has after its last whole block. */
  private isTail(end: number): boolean {
    return !this.checkpointed && end % BLOCK_CELLS !== 0;
  }

  /** A checkpoint has the same end and key as the cells before it, so the kind tells them apart. */
  private nameOf({ kind, end, key }: Block): string {
    return this.checkpointed ? `${end}-${key}-${kind}` : `${end}-${key}`;
  }
}
