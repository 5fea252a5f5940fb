import type { Shape } from "../../common/inference/shapes.ts";
import type { Context } from "../../runtime/core/context.ts";

/**
 * Computes shapes on a context whose pool is otherwise empty. A filler in one slot sets the depth, and each shape
 * continues it in other slots that are then emptied. Nothing is trimmed in part, which recurrent state would not allow.
 */
export class ShapeRunner {
  private filled = 0;

  /** The filler grows by `fillSizes`, which must be shapes of the set themselves. */
  constructor(
    private readonly context: Context,
    private readonly fillerSlot: number,
    private readonly fillSizes: number[],
  ) {}

  /** Runs one step towards `shape`, and returns whether that step was the shape. */
  advance(shape: Shape): boolean {
    const { context } = this;
    if (context.facts.pooling) {
      context.embed(Array.from({ length: shape.sequences }, (_, slot) => this.tokens(shape.tokens, slot)));
      return true;
    }
    if (this.filled > shape.depth) this.clear();
    if (this.filled < shape.depth) {
      const count = this.fillSizes.findLast((size) => size <= shape.depth - this.filled) ?? 1;
      context.rehearse([
        { slot: this.fillerSlot, position: this.filled, tokens: this.tokens(count, this.filled), rows: 0 },
      ]);
      this.filled += count;
      return false;
    }
    const rows = shape.draft ? shape.tokens : 1;
    const slots = Array.from({ length: shape.sequences }, (_, slot) => slot);
    const position = this.filled;
    for (const slot of position > 0 ? slots : []) this.continueFiller(slot);
    context.rehearse(slots.map((slot) => ({ slot, position, tokens: this.tokens(shape.tokens, slot), rows })));
    for (const slot of slots) context.trim(slot, 0);
    return true;
  }

  /** Leaves the pool empty. */
  clear(): void {
    if (this.filled > 0) this.context.trim(this.fillerSlot, 0);
    this.filled = 0;
  }

  private continueFiller(slot: number): void {
    const { context, fillerSlot } = this;
    context.copy(fillerSlot, slot, -1, -1);
    // Window cells that two slots share are never recycled, so the slot gets its own.
    if (context.model.facts.slidingWindow > 0) context.load(slot, "partial", context.save(fillerSlot, "partial"));
  }

  /** The tokens vary, so that a mixture of experts spreads them over its experts as it would a text. */
  private tokens(count: number, salt: number): number[] {
    const range = Math.min(this.context.model.facts.vocabularySize, 20_000);
    return Array.from({ length: count }, (_, index) => ((salt + index) * 7919) % range);
  }
}
