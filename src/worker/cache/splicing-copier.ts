import type { Context } from "../../runtime/core/context.ts";
import { type Cells, StateFormat } from "../../runtime/core/state-format.ts";
import { NativeError } from "../../runtime/library.ts";
import type { Copier, SavedBlock } from "./block-copier.ts";

const SAMPLE = [2, 3, 4, 5];

/**
 * Moves blocks where each slot has a KV pool of its own. There llama.cpp can save or load only all of a slot, so
 * blocks are cut out of that in RAM, and joined before they go in. They are the same blocks that one pool gives.
 */
export class SplicingCopier implements Copier {
  readonly movesWholeSlots = true;
  /** The slot whose blocks are being saved, so that it is read once for them all. */
  private inHand?: { slot: number; cells: Cells };

  private constructor(
    private readonly context: Context,
    private readonly pools: number,
    private readonly format: StateFormat,
    /** What a recurrent model saves for a slot with no state. */
    private readonly noState?: Uint8Array,
  ) {}

  /**
   * Tries cutting and joining a few cells in the context, which must be empty. Returns a copier only if the results
   * equal llama.cpp's own states, byte for byte.
   */
  static open(context: Context, pools: number): SplicingCopier | undefined {
    const empty = context.save(0, "whole");
    const noState = context.model.facts.recurrent ? context.save(0, "partial") : undefined;
    try {
      context.rehearse([{ slot: 0, position: 0, tokens: SAMPLE, rows: 1 }]);
      if (noState) context.load(0, "partial", noState);
      const whole = context.save(0, "whole");
      const format = StateFormat.of(pools, empty, whole);
      if (!format) return undefined;

      const holds = (state: Uint8Array) => Buffer.compare(context.save(0, "whole"), state) === 0;
      const copier = new SplicingCopier(context, pools, format, noState);
      const [head, tail] = [copier.cells(0, 0, 1), copier.cells(0, 1, SAMPLE.length)];
      context.trim(0, 1);
      if (!holds(format.write([format.read(head)], pools))) return undefined;
      copier.extend(0, [format.read(tail)]);
      return holds(whole) ? copier : undefined;
    } catch (error) {
      if (error instanceof NativeError) return undefined;
      throw error;
    } finally {
      context.trim(0, 0);
    }
  }

  get cellBytes(): number {
    return this.format.cellBytes;
  }

  cells(slot: number, start: number, end: number): Uint8Array {
    const { context, format } = this;
    if (this.inHand?.slot !== slot) this.inHand = { slot, cells: format.read(context.save(slot, "whole")) };
    return format.write(format.between(this.inHand.cells, start, end), 1);
  }

  checkpoint(slot: number): Uint8Array {
    return this.context.save(slot, "partial");
  }

  strip(slot: number): void {
    if (this.noState) this.context.load(slot, "partial", this.noState);
  }

  append(slot: number, blocks: readonly SavedBlock[]): void {
    const added = blocks.flatMap((saved) => (saved.block.kind === "checkpoint" ? [] : this.cellsOf(saved)));
    const last = blocks.at(-1);
    const checkpoint = last?.block.kind === "checkpoint" ? last.state : undefined;
    if (added.length > 0) this.extend(slot, added, checkpoint);
    else if (checkpoint) this.context.load(slot, "partial", checkpoint);
  }

  release(slot?: number): void {
    if (slot === undefined || slot === this.inHand?.slot) this.inHand = undefined;
  }

  private cellsOf({ block, state }: SavedBlock): Cells {
    const cells = this.format.read(state);
    if (cells.count !== block.end - block.start) throw new NativeError("the state has other cells than its block");
    return cells;
  }

  private extend(slot: number, added: Cells[], checkpoint?: Uint8Array): void {
    const { context, format } = this;
    const held = context.save(slot, "whole");
    this.release(slot);
    try {
      context.load(slot, "whole", format.write([format.read(held), ...added], this.pools));
      if (checkpoint) context.load(slot, "partial", checkpoint);
    } catch (error) {
      // After a failure, the scheduler counts on the slot holding just what it held before.
      context.load(slot, "whole", held);
      throw error;
    }
  }
}
