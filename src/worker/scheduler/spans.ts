import type { Span } from "./types.ts";

/** The model's position after `length` cells, which must not end inside a span. */
export function positionAt(spans: readonly Span[], length: number): number {
  let position = length;
  for (const span of spans) if (span.start < length) position -= span.cells - span.positions;
  return position;
}

/** The greatest length up to `length` that does not end inside a span. */
export function outsideSpans(spans: readonly Span[], length: number): number {
  return spans.find((span) => span.start < length && length < span.start + span.cells)?.start ?? length;
}

/** How many tokens of `a` from `offset` on equal those of `b` from its start, looking at `limit` at most. */
export function commonLength(a: readonly number[], offset: number, b: readonly number[], limit: number): number {
  const end = Math.min(limit, a.length - offset, b.length);
  let length = 0;
  while (length < end && a[offset + length] === b[length]) length++;
  return length;
}
