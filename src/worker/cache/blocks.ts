import { contentKey } from "../../common/support/hash.ts";
import { outsideSpans } from "../scheduler/spans.ts";
import type { Block, Content } from "../scheduler/types.ts";

/** A block is short, so that moving one does not stall other streams, and a prompt's tail is small. */
export const BLOCK_CELLS = 128;

/**
 * The whole blocks in the first `length` cells of `content`, in order. Each of `checkpoints` adds itself and the
 * shorter block that leads up to it. Each of `tails` adds only that shorter block.
 */
export function divide(content: Content, length: number, checkpoints: number[] = [], tails: number[] = []): Block[] {
  const grid = Array.from({ length: Math.floor(length / BLOCK_CELLS) }, (_, index) => (index + 1) * BLOCK_CELLS);
  const whole = new Set(grid.filter((end) => outsideSpans(content.spans, end) === end));
  const tailEnds = tails.map((end) => outsideSpans(content.spans, end)).filter((end) => end > 0);
  const ends = [...new Set([...whole, ...checkpoints, ...tailEnds])].sort((a, b) => a - b);
  let start = 0;
  return keysAt(content, ends).flatMap(({ end, key }): Block[] => {
    const cells: Block = { kind: "cells", key, start, end };
    if (whole.has(end)) start = end;
    return checkpoints.includes(end) ? [cells, { kind: "checkpoint", key, start: end, end }] : [cells];
  });
}

/**
 * A key of the salt and all the tokens up to each of the rising `ends`. So prompts that begin alike share blocks, and
 * a growing conversation adds only its new ones.
 */
export function keysAt({ tokens, salt }: Content, ends: number[]): { end: number; key: string }[] {
  const hasher = new Bun.CryptoHasher("sha256");
  if (salt !== undefined) hasher.update(contentKey(salt));
  return ends.map((end, index) => {
    hasher.update(Int32Array.from(tokens.slice(ends[index - 1] ?? 0, end)));
    return { end, key: hasher.copy().digest("hex").slice(0, 32) };
  });
}
