import type { ContextOptions } from "../../runtime/core/context.ts";
import type { Slots } from "../cache/block-copier.ts";
import type { Chunk } from "../scheduler/types.ts";

/** Keeps the recurrent or window state that a slot had at some position. The scheduler gives each one an `id`. */
export interface Checkpoints {
  /** Is told of a step's chunks before they are computed, since the states within them may be asked for afterwards. */
  foresee?(chunks: readonly Chunk[]): void;
  /** Keeps the state at `position`, which is the slot's end or one of its latest chunk's `checkpoints`. */
  take(id: number, slot: number, position: number): void;
  /** Gives a slot the checkpoint's state. The slot must already hold the cells up to `position`. */
  restore(id: number, slot: number, position: number): void;
  forget(id: number): void;
  /** The checkpoint as the RAM and disk tiers store it. */
  state(id: number): Uint8Array;
}

/** `window` is the model's sliding window, or 0. */
export function openCheckpoints(
  context: Slots,
  { slots, checkpointSlots }: ContextOptions,
  window: number,
): Checkpoints {
  if (!checkpointSlots) return new CopiedCheckpoints(context);
  return new SharedCheckpoints(context, slots, checkpointSlots, window);
}

/** Copies each state to RAM and back, which any runtime can do. Streams wait for the copy. */
export class CopiedCheckpoints implements Checkpoints {
  private readonly states = new Map<number, Uint8Array>();

  constructor(private readonly context: Slots) {}

  take(id: number, slot: number): void {
    this.states.set(id, this.context.save(slot, "partial"));
  }

  restore(id: number, slot: number): void {
    this.context.load(slot, "partial", this.state(id));
  }

  forget(id: number): void {
    this.states.delete(id);
  }

  state(id: number): Uint8Array {
    return known(this.states, id);
  }
}

/** Gives each checkpoint a slot of its own, which shares the state on the device. Nothing is copied, so no stream waits. */
class SharedCheckpoints implements Checkpoints {
  private readonly holders = new Map<number, number>();
  /** The holders of the states within the latest step's chunks, by slot and position, until they are taken. */
  private readonly foreseen = new Map<string, number>();
  private readonly free: number[];

  constructor(
    private readonly context: Slots,
    firstSlot: number,
    count: number,
    private readonly window: number,
  ) {
    this.free = Array.from({ length: count }, (_, index) => firstSlot + index);
  }

  /**
   * A recurrent state is overwritten as the batch goes on, so the context must know beforehand which slot is to keep it.
   * A sliding window's cells are still there after the batch, and `take` shares them then.
   */
  foresee(chunks: readonly Chunk[]): void {
    for (const holder of this.foreseen.values()) this.release(holder);
    this.foreseen.clear();
    for (const { slot, checkpoints = [] } of this.window > 0 ? [] : chunks) {
      for (const position of checkpoints) {
        const holder = this.freeHolder();
        this.foreseen.set(placeKey(slot, position), holder);
        this.context.foresee(slot, holder, position);
      }
    }
  }

  take(id: number, slot: number, position: number): void {
    const foreseen = this.foreseen.get(placeKey(slot, position));
    this.foreseen.delete(placeKey(slot, position));
    const holder = foreseen ?? this.freeHolder();
    this.holders.set(id, holder);
    if (foreseen === undefined) this.context.copy(slot, holder, this.windowStart(position), position);
  }

  restore(id: number, slot: number, position: number): void {
    const start = this.windowStart(position);
    // The slot may have other window cells at the same positions, from a restore of its own.
    if (start < position) this.context.trim(slot, start);
    this.context.copy(known(this.holders, id), slot, start, position);
  }

  forget(id: number): void {
    this.release(known(this.holders, id));
    this.holders.delete(id);
  }

  state(id: number): Uint8Array {
    return this.context.save(known(this.holders, id), "partial");
  }

  private freeHolder(): number {
    const holder = this.free.pop();
    if (holder === undefined) throw new Error("there is no slot for a checkpoint");
    return holder;
  }

  private release(holder: number): void {
    this.context.trim(holder, 0);
    this.free.push(holder);
  }

  /** llama.cpp copies a recurrent state whatever the range, so for a model with no window the range is empty. */
  private windowStart(position: number): number {
    return Math.max(0, position - this.window);
  }
}

function placeKey(slot: number, position: number): string {
  return `${slot} ${position}`;
}

function known<Kept>(checkpoints: Map<number, Kept>, id: number): Kept {
  const kept = checkpoints.get(id);
  if (kept === undefined) throw new Error(`checkpoint ${id} is not known`);
  return kept;
}
