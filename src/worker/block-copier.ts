import type { Context } from "../runtime/core/context.ts";
import type { Block } from "../scheduler/types.ts";

/** A context, alone or with its drafter's. */
export type Slots = Pick<Context, "step" | "copy" | "trim" | "save" | "load">;

/** What a model keeps beside its cells. `scratch` is a slot that the scheduler does not know of. */
export interface StateLayout {
  scratch: number;
  recurrent: boolean;
  window: boolean;
}

/** Moves parts of a slot's state in and out. llama.cpp moves whole slots only, so they go by way of the scratch one. */
export class BlockCopier {
  private noState?: Uint8Array;

  constructor(
    private readonly context: Slots,
    private readonly layout: StateLayout,
  ) {}

  /** The cells of a slot at the positions from `start` up to `end`, without its recurrent and window state. */
  cells(slot: number, start: number, end: number): Uint8Array {
    const least = this.leastState(slot, end);
    return this.inScratch((scratch) => {
      this.context.copy(slot, scratch, start, end);
      if (least) this.context.load(scratch, "partial", least);
      return this.context.save(scratch, "whole");
    });
  }

  /** The recurrent and window state at a slot's end. */
  checkpoint(slot: number): Uint8Array {
    return this.context.save(slot, "partial");
  }

  /** Drops the recurrent and window state of a slot that is to end at `position`. */
  strip(slot: number, position: number): void {
    const least = this.leastState(slot, position);
    if (least) this.context.load(slot, "partial", least);
  }

  /** Adds a block to a slot's end. Throws a `NativeError` if the state is not one that the model takes. */
  append(slot: number, { kind }: Block, state: Uint8Array): void {
    if (kind === "checkpoint") this.context.load(slot, "partial", state);
    else {
      this.inScratch((scratch) => {
        this.context.load(scratch, "whole", state);
        this.context.copy(scratch, slot, -1, -1);
      });
    }
  }

  /** Loading an empty window leaves the old one in place, so the least that replaces it is the cell before `end`. */
  private leastState(slot: number, end: number): Uint8Array | undefined {
    const { recurrent, window, scratch } = this.layout;
    // Not before it is needed: a context whose slots share nothing has no scratch slot.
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
