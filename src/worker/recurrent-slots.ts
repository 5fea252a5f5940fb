import { type NativeChunk, type StateScope, verdictOf } from "../runtime/core/context.ts";
import type { Picked } from "../runtime/core/sampler.ts";
import type { Slots } from "./block-copier.ts";

/**
 * The slots of a recurrent model, whose drafts are each taken back before anything else is computed.
 *
 * llama.cpp splits a batch into micro-batches, and for each it moves states about to bring its own side by side. The
 * copies that undo a draft stay behind, so a slot that was moved would go back to another's state.
 */
export class RecurrentSlots implements Slots {
  /** Without a `unified` pool, a micro-batch holds consecutive slots only. */
  constructor(
    private readonly slots: Slots,
    private readonly unified: boolean,
  ) {}

  step(chunks: readonly NativeChunk[]): Picked[] {
    const picks = new Map<NativeChunk, Picked | undefined>();
    for (const batch of this.batchesOf(chunks)) {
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

  trim(slot: number, position: number): void {
    this.slots.trim(slot, position);
  }

  save(slot: number, scope: StateScope): Uint8Array {
    return this.slots.save(slot, scope);
  }

  load(slot: number, scope: StateScope, state: Uint8Array): void {
    this.slots.load(slot, scope, state);
  }

  /** The chunks without a draft, and then the others in batches that llama.cpp leaves whole. */
  private batchesOf(chunks: readonly NativeChunk[]): NativeChunk[][] {
    const drafted: NativeChunk[][] = [];
    for (const chunk of chunks.filter(({ draftCount }) => draftCount > 0)) {
      const continues = ({ slot, tokens }: NativeChunk) =>
        tokens.length === chunk.tokens.length && (this.unified || slot + 1 === chunk.slot);
      const batch = drafted.find((each) => each.some(continues));
      if (batch) batch.push(chunk);
      else drafted.push([chunk]);
    }
    return [chunks.filter(({ draftCount }) => draftCount === 0), ...drafted].filter(({ length }) => length > 0);
  }
}
