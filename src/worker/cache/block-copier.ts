import type { Context } from "../../runtime/core/context.ts";
import type { Block } from "../scheduler/types.ts";

/** A context, alone or with its drafter's. */
export type Slots = Pick<Context, "step" | "copy" | "foresee" | "trim" | "save" | "load">;

/** What a model keeps beside its cells. `scratch` is a slot that the scheduler does not know of. */
interface StateLayout {
  scratch: number;
  recurrent: boolean;
  window: boolean;
}

export interface SavedBlock {
  block: Block;
  state: Uint8Array;
}

/** Moves parts of a slot's state in and out. */
export interface Copier {
  /** Whether moving one block takes about as long as moving all of its slot. */
  readonly movesWholeSlots: boolean;
  /** The size of a cell's state, where that is known before one has moved. */
  readonly cellBytes?: number;
  /** The cells of a slot at the positions from `start` up to `end`, without its recurrent and window state. */
  cells(slot: number, start: number, end: number): Uint8Array;
  /** The recurrent and window state at a slot's end. */
  checkpoint(slot: number): Uint8Array;
  /** Drops the recurrent and window state of a slot that is to end at `position`. */
  strip(slot: number, position: number): void;
  /** Adds blocks to a slot's end. Throws a `NativeError` if a state is not one that the model takes. */
  append(slot: number, blocks: readonly SavedBlock[]): void;
  /** Drops any copy that it has kept of a slot whose cells are about to change, or of all slots if given none. */
  release?(slot?: number): void;
}

/**
 * Moves blocks where all slots are in one pool. llama.cpp saves and loads only whole slots, so a block passes through
 * the scratch slot, which shares just that block's cells.
 */
export class BlockCopier implements Copier {
  readonly movesWholeSlots = false;
  private noState?: Uint8Array;

  constructor(
    private readonly context: Slots,
    private readonly layout: StateLayout,
  ) {}

  cells(slot: number, start: number, end: number): Uint8Array {
    const least = this.leastState(slot, end);
    return this.inScratch((scratch) => {
      this.context.copy(slot, scratch, start, end);
      if (least) this.context.load(scratch, "partial", least);
      return this.context.save(scratch, "whole");
    });
  }

  checkpoint(slot: number): Uint8Array {
    return this.context.save(slot, "partial");
  }

  strip(slot: number, position: number): void {
    const least = this.leastState(slot, position);
    if (least) this.context.load(slot, "partial", least);
  }

  append(slot: number, blocks: readonly SavedBlock[]): void {
    for (const { block, state } of blocks) {
      if (block.kind === "checkpoint") this.context.load(slot, "partial", state);
      else {
        this.inScratch((scratch) => {
          this.context.load(scratch, "whole", state);
          this.context.copy(scratch, slot, -1, -1);
        });
      }
    }
  }

  /**
   * The smallest state that can replace a slot's recurrent and window state. llama.cpp keeps the old window if it is
   * given an empty one, so this state has one window cell, the one before `end`.
   */
  private leastState(slot: number, end: number): Uint8Array | undefined {
    const { recurrent, window, scratch } = this.layout;
    // This cannot be read in the constructor, because a divided context has no scratch slot.
    if (recurrent) this.noState ??= this.context.save(scratch, "partial");
    if (!window) return this.noState;
    return this.inScratch(() => {
      this.context.copy(slot, scratch, end - 1, end);
      if (this.noState) this.context.load(scratch, "partial", this.noState);
      return this.context.save(scratch, "partial");
    });
  }

  private inScratch<Result>(use: (scratch: number) => Result): Result {
    try {
      return use(this.layout.scratch);
    } finally {
      this.context.trim(this.layout.scratch, 0);
    }
  }
}
