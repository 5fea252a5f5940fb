import { type NativeChunk, type StateScope, verdictOf } from "../../runtime/core/context.ts";
import type { Picked } from "../../runtime/core/sampler.ts";
import type { Slots } from "../cache/block-copier.ts";

/** Divides a step's chunks into batches, of which some may be empty. */
export type Split = (chunks: readonly NativeChunk[]) => NativeChunk[][];

/** Slots that compute a step as several batches, and take each one's rejected drafts back before the next. */
export class SplitSlots implements Slots {
  constructor(
    private readonly slots: Slots,
    private readonly split: Split,
  ) {}

  step(chunks: readonly NativeChunk[]): Picked[] {
    const picks = new Map<NativeChunk, Picked | undefined>();
    for (const batch of this.split(chunks).filter(({ length }) => length > 0)) {
      const picked = this.slots.step(batch);
      batch.forEach((chunk, index) => {
        picks.set(chunk, picked[index]);
        const { accepted, end } = verdictOf(chunk, picked[index]);
        if (accepted < chunk.draftCount) this.slots.trim(chunk.slot, end);
      });
    }
    return chunks.map((chunk) => picks.get(chunk) ?? []);
  }

  copy(from: number, to: number, start: number, end: number): void {
    this.slots.copy(from, to, start, end);
  }

  foresee(from: number, to: number, position: number): void {
    this.slots.foresee(from, to, position);
  }

  trim(slot: number, position: number): void {
    this.slots.trim(slot, position);
  }

  save(slot: number, scope: StateScope): Uint8Array {
    return this.slots.save(slot, scope);
  }

  load(slot: number, scope: StateScope, state: Uint8Array): void {
    this.slots.load(slot, scope, state);
  }
}
