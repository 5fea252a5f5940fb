import type { Sequence } from "./sequence.ts";
import type { Transfer } from "./types.ts";

/** Whether a sequence's next cell is a token, and not part of a block or a span. */
export function takesTokens(sequence: Sequence): boolean {
  return sequence.blocks.length === 0 && spanAhead(sequence) < 0;
}

/**
 * A step's one transfer, and the cells that it fills. Restores go first, because an image can take many steps to
 * encode. An image is computed with the step's LoRA scales, so it must belong to one of the requests that are `served`.
 */
export function nextTransfer(
  running: readonly Sequence[],
  served: readonly Sequence[],
  restoredCells: number,
): { transfer: Transfer; cells: number } | undefined {
  const restoring = running.find(({ blocks }) => blocks.length > 0);
  if (restoring) {
    const { id, slot, blocks, computed, restoredFrom: from } = restoring;
    // A checkpoint is as large as many blocks, so it has a step to itself.
    const beyond = blocks.findIndex(({ kind, end }) => kind !== "cells" || end > computed + restoredCells);
    const count = beyond < 0 ? blocks.length : Math.max(1, beyond);
    return {
      transfer: { kind: "restore", id, slot, from, blocks, count },
      cells: (blocks[count - 1]?.end ?? 0) - computed,
    };
  }
  const placing = served.find((sequence) => spanAhead(sequence) >= 0);
  if (!placing) return undefined;
  const { id, slot, position, spans } = placing;
  const index = spanAhead(placing);
  return { transfer: { kind: "span", id, slot, position, index }, cells: spans[index]?.cells ?? 0 };
}

function spanAhead({ spans, computed }: Sequence): number {
  return spans.findIndex(({ start }) => start === computed);
}

/**
 * The cells that became usable when a step restored `count` blocks. Cells that lead to a checkpoint count once it has
 * come.
 */
export function cellsRestored(transfer: Transfer | undefined, count = 0): number {
  if (transfer?.kind !== "restore") return 0;
  const { blocks, from } = transfer;
  const last = blocks.at(-1);
  if (last && last.kind !== "cells") return count === blocks.length ? last.end - from : 0;
  return blocks.slice(0, count).reduce((cells, { start, end }) => cells + end - start, 0);
}
