import type { Generation } from "../../common/inference/generation.ts";

/** A token's rows depend on so many tokens before it. */
const PREDECESSORS = 2;

/**
 * Flash-Next's n-gram table stays in its file, and each token reads a few scattered rows of it. While the device computes
 * one chunk of a prompt, this has the disk fetch the rows of the next.
 */
export class NgramReader {
  /** For each request, how many of its tokens have been read for. */
  private readonly reached = new WeakMap<Generation, number>();

  constructor(
    private readonly read: (tokens: number[]) => void,
    private readonly batchSize: number,
  ) {}

  /** Call it before a step that will leave `computed` tokens of a prompt done. */
  beforeStep(generation: Generation, computed: number): void {
    const { tokens } = generation.prompt;
    const start = Math.max(computed, this.reached.get(generation) ?? 0);
    const end = Math.min(computed + this.batchSize, tokens.length);
    if (end <= start) return;
    this.reached.set(generation, end);
    this.read(tokens.slice(Math.max(0, start - PREDECESSORS), end));
  }
}
