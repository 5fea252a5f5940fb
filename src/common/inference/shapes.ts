import type { ShapeProfile } from "./profile.ts";

/** One kind of batch: `sequences` of `tokens` each, with `depth` cells already in the pool. */
export interface Shape {
  sequences: number;
  tokens: number;
  depth: number;
  /** Whether every token has logits, as when a draft is verified, and not just each sequence's last. */
  draft: boolean;
}

/** What the settings let a batch be. */
export interface Reach {
  batchSize: number;
  sequences: number;
  /** The most rows of logits, where there are drafts. */
  draftRows: number;
  /** The most cells in use, the batch's own included. */
  cells: number;
}

/** llama.cpp pads the KV length to a multiple of this. */
export const KV_PADDING = 256;

/** A prompt chunk that shares a batch with others, which hybrid models compute in a shape of its own. */
const SHARED_CHUNK = 32;

export function shapeId({ sequences, tokens, depth, draft }: Shape): string {
  return `${sequences}x${tokens}${draft ? "d" : ""}@${depth}`;
}

/** The shape with this id, as a list that is empty if the id is none. */
export function parseShape(id: string): Shape[] {
  const [, sequences, tokens, draft, depth] = id.match(/^([1-9]\d*)x([1-9]\d*)(d?)@(\d+)$/) ?? [];
  return depth
    ? [{ sequences: Number(sequences), tokens: Number(tokens), depth: Number(depth), draft: draft === "d" }]
    : [];
}

/** The token counts that warm-up runs. On a device that compiles for each count, batches are cut to these. */
export function ladderOf(profile: ShapeProfile, batchSize: number): number[] {
  const rungs = profile.ladder.filter((tokens) => tokens < batchSize);
  return profile.kind === "exact" && !profile.ladder.includes(batchSize) ? rungs : [...rungs, batchSize];
}

/** Every shape that traffic can meet, the likeliest first. */
export function shapeSet(profile: ShapeProfile, reach: Reach): Shape[] {
  const ladder = ladderOf(profile, reach.batchSize);
  const single = (tokens: number, depth: number, draft = false) => ({ sequences: 1, tokens, depth, draft });
  const depths = depthsOf(profile, reach.cells);
  const likeliest = depths.flatMap((depth) => [single(ladder.at(-1) ?? 1, depth), single(1, depth)]);
  const others = depths.flatMap((depth) => [
    ...ladder.slice(1, -1).map((tokens) => single(tokens, depth)),
    ...severalOf(ladder, reach.sequences).flatMap((sequences) =>
      [1, SHARED_CHUNK].map((tokens) => ({ sequences, tokens, depth, draft: false })),
    ),
  ]);
  // Rows of logits matter to the last layer's matrix products alone, which are the same at any depth.
  const draftSizes = profile.kind === "exact" ? ladder : severalOf(ladder, reach.draftRows);
  const drafts = draftSizes.filter((rows) => rows > 1 && rows <= reach.draftRows).map((rows) => single(rows, 0, true));
  const shapes = [...likeliest, ...drafts, ...others].filter((shape) => within(shape, reach));
  return [...new Map(shapes.map((shape) => [shapeId(shape), shape])).values()];
}

export function within({ sequences, tokens, depth, draft }: Shape, reach: Reach): boolean {
  const total = sequences * tokens;
  const rowsFit = !draft || total <= reach.draftRows;
  return sequences <= reach.sequences && total <= reach.batchSize && depth + total <= reach.cells && rowsFit;
}

/** The warm-up shape whose kernels a batch uses. `cells` is how many are in use once it is computed. */
export function shapeOf(profile: ShapeProfile, reach: Reach, chunkLengths: number[], cells: number): Shape {
  const inBatch = chunkLengths.reduce((sum, length) => sum + length, 0);
  // A batch of several micro-batches counts as its first.
  const total = Math.min(inBatch, reach.batchSize);
  const ladder = ladderOf(profile, reach.batchSize);
  if (profile.kind === "exact")
    return { sequences: 1, tokens: total, depth: padded(cells) - padded(total), draft: false };

  const roundUp = (sizes: number[]) => sizes.find((size) => size >= total) ?? total;
  const decodes = total === chunkLengths.length && total > 1;
  const [sequences, tokens] = decodes ? [roundUp(severalOf(ladder, reach.sequences)), 1] : [1, roundUp(ladder)];
  const deepest = Math.min(cells - total, reach.cells - sequences * tokens);
  return { sequences, tokens, depth: profile.depths.findLast((depth) => depth <= deepest) ?? 0, draft: false };
}

function depthsOf(profile: ShapeProfile, cells: number): number[] {
  if (profile.kind === "classes") return profile.depths;
  return Array.from({ length: Math.ceil(cells / KV_PADDING) }, (_, index) => index * KV_PADDING);
}

/** The ladder's counts from 2 to `most`, and `most` itself. */
function severalOf(ladder: number[], most: number): number[] {
  return most > 1 ? [...ladder.filter((count) => count > 1 && count < most), most] : [];
}

export function padded(cells: number): number {
  return Math.ceil(cells / KV_PADDING) * KV_PADDING;
}

/** How far warm-up has come. */
export interface WarmProgress {
  shapes: number;
  /** `skipped` shapes were warm at the start, and `compiled` ones have been warmed since. */
  skipped: number;
  compiled: number;
  /** Set where the backend keeps no kernel on disk, so that only the serving process can be warmed. */
  inMemoryOnly?: true;
}
