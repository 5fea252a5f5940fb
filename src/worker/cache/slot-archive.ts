import { NativeError } from "../../runtime/library.ts";
import type { PromptSpeed } from "../loop/prompt-speed.ts";
import type { Archive, Block, Save, StepResult, Transfer } from "../scheduler/types.ts";
import type { Copier, SavedBlock } from "./block-copier.ts";
import { BLOCK_CELLS, divide } from "./blocks.ts";
import type { PromptStore } from "./store.ts";

/** About how fast state moves between a file and a device. */
const COPY_BYTES_PER_MS = 1e6;

/** A prompt waits for the cells that it evicts to be saved only if that adds at most this fraction to its time. */
const MOST_DELAY = 0.25;

/** Prompts may fill this fraction of the store. The rest stays free, since the disk tier evicts ahead of writes. */
const USABLE_FRACTION = 0.9;

/**
 * In a step that also serves other requests, a restore may add `fraction` to the step's time. In a step of its own it
 * may take `aloneMs`, after which new requests are let in.
 */
const RESTORE = { fraction: 0.5, aloneMs: 50, mostCells: 64 * BLOCK_CELLS };

/** The prompt store as the scheduler sees it, and the saves and restores that it plans. */
export class SlotArchive implements Archive {
  readonly divide = divide;
  /** This and `restoreMsPerCell` are measured whenever a whole block is moved. */
  private bytesPerCell: number;
  private restoreMsPerCell = Infinity;
  private computeMs = 0;

  constructor(
    readonly copier: Copier,
    readonly store: PromptStore,
    private readonly speed: Pick<PromptSpeed, "msPerToken">,
  ) {
    this.bytesPerCell = copier.cellBytes ?? 0;
  }

  get room(): number {
    if (this.copyCost > 1) return 0;
    return (USABLE_FRACTION * this.store.capacity) / Math.max(this.bytesPerCell, 1);
  }

  get worthWaitingFor(): boolean {
    return this.copyCost <= MOST_DELAY;
  }

  /** The time to move a cell, as a fraction of the time to compute it. */
  private get copyCost(): number {
    return this.bytesPerCell / COPY_BYTES_PER_MS / this.speed.msPerToken;
  }

  /** Notes how long the latest batch took. */
  recordCompute(milliseconds: number): void {
    this.computeMs = milliseconds;
  }

  cellsPerStep(alone: boolean): number {
    if (this.copier.movesWholeSlots) return Infinity;
    const milliseconds = alone ? RESTORE.aloneMs : RESTORE.fraction * this.computeMs;
    return Math.min(milliseconds / this.restoreMsPerCell, RESTORE.mostCells);
  }

  has(block: Block): boolean {
    return this.store.has(block);
  }

  blocksOf(...query: Parameters<Archive["blocksOf"]>): Block[] {
    return this.store.blocksOf(...query);
  }

  savedLength(...query: Parameters<Archive["savedLength"]>): number {
    return this.store.savedLength(...query);
  }

  /** If the operation names a checkpoint, `checkpoint` is its state. */
  save({ slot, block, start, end }: Save, checkpoint?: Uint8Array): void {
    const { copier } = this;
    const state = block.kind === "cells" ? copier.cells(slot, start, end) : (checkpoint ?? copier.checkpoint(slot));
    if (isWhole(block)) this.bytesPerCell = state.length / (block.end - block.start);
    this.store.write(block, state);
  }

  /** Unless it is `alone` in its step, a restore takes only blocks that have been read, and so never waits for a disk. */
  restore(
    { slot, blocks, count }: Extract<Transfer, { kind: "restore" }>,
    alone: boolean,
  ): Pick<StepResult, "transferred" | "restored"> {
    let restored = 0;
    const due = blocks.slice(0, count);
    for (const together of this.copier.movesWholeSlots ? [due] : due.map((block) => [block])) {
      if (!alone && !together.every((block) => this.store.isAtHand(block))) break;
      if (!this.append(slot, together)) return { transferred: false, restored };
      restored += together.length;
    }
    this.store.readAhead(blocks.slice(restored, restored + 2 * count));
    return { transferred: true, restored };
  }

  private append(slot: number, blocks: Block[]): boolean {
    const began = performance.now();
    const saved: SavedBlock[] = [];
    for (const block of blocks) {
      const state = this.store.read(block);
      if (!state) return false;
      saved.push({ block, state });
    }
    try {
      this.copier.append(slot, saved);
    } catch (error) {
      if (!(error instanceof NativeError)) throw error;
      for (const block of blocks) this.store.discard(block);
      return false;
    }
    const cells = blocks.reduce((sum, { start, end }) => sum + end - start, 0);
    if (blocks.every(isWhole)) this.restoreMsPerCell = (performance.now() - began) / cells;
    return true;
  }
}

function isWhole({ kind, start, end }: Block): boolean {
  return kind === "cells" && end - start >= BLOCK_CELLS;
}
