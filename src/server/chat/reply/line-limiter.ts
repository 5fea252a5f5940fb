import type { LineLimits } from "../types.ts";

/** Ends a reply at a line that is indented too little, or at the first line break after its time limit. */
export class LineLimiter {
  /** The current line's indentation so far. It is undefined on the first line, and once the line's text has begun. */
  private indent?: number;

  constructor(
    private readonly limits: LineLimits,
    private readonly elapsedMs: () => number,
  ) {}

  /** The part of `text` that is within the limits, and whether the reply ends there. */
  push(text: string): { text: string; reached: boolean } {
    const { indent: least = 0, milliseconds = Infinity } = this.limits;
    for (const [at, character] of text.split("").entries()) {
      if (this.indent !== undefined && " \t".includes(character)) this.indent++;
      else if (this.indent !== undefined && this.indent < least) return { text: text.slice(0, at), reached: true };
      else this.indent = character === "\n" ? 0 : undefined;
    }
    return { text, reached: text.includes("\n") && this.elapsedMs() > milliseconds };
  }
}
