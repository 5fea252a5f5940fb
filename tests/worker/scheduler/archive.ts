import { divide } from "../../../src/worker/cache/blocks.ts";
import { RamTier } from "../../../src/worker/cache/ram.ts";
import { PromptStore } from "../../../src/worker/cache/store.ts";
import type { Archive, Block } from "../../../src/worker/scheduler/types.ts";

/** A test double of a worker's archive: the real store, holding the test device's state as JSON. */
export class ArchiveDouble implements Archive {
  readonly divide = divide;
  readonly room = Infinity;
  worthWaitingFor = true;
  /** Each block that was written, in order. */
  readonly written: Block[] = [];
  private readonly store: PromptStore;

  constructor(checkpointed = false) {
    this.store = new PromptStore(checkpointed, new RamTier(Infinity));
  }

  cellsPerStep(alone: boolean): number {
    return alone ? 1024 : 256;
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

  write(block: Block, state: unknown): void {
    this.written.push(block);
    this.store.write(block, Buffer.from(JSON.stringify(state)));
  }

  /** The block stays listed until it is read. */
  damage(block: Block): void {
    this.store.write(block, Buffer.from("null"));
  }

  read<State>(block: Block): State | undefined {
    const state = JSON.parse(Buffer.from(this.store.read(block) ?? Buffer.from("null")).toString());
    if (state === null) this.store.discard(block);
    return state ?? undefined;
  }
}
