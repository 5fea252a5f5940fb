import type { Parsed, Rendering } from "../native/protocol.ts";
import { opensReasoning } from "../prompt/reasoning.ts";

/** Where a prompt leaves off, which decides what the white space at the start of its reply means. */
export interface Opening {
  /** The tag with which the reply may still open its reasoning. */
  reasoningStart?: string;
  /** Whether the reply's first character is the first of a line. */
  startsLine: boolean;
}

export function openingAfter(rendering: Rendering): Opening {
  const { generationPrompt, reasoningStart, reasoningEnds } = rendering;
  const closed = reasoningEnds.some((end) => end !== "" && generationPrompt.trimEnd().endsWith(end.trim()));
  const mayOpen = /^\S/.test(reasoningStart) && !closed && !opensReasoning(rendering);
  return {
    reasoningStart: mayOpen ? reasoningStart : undefined,
    startsLine: closed || generationPrompt.endsWith("\n"),
  };
}

/**
 * Mends what llama.cpp's parsers do with the white space at the start of one reply. Some take a line break before the
 * reasoning tag for the start of the content, and others skip the indentation of the content's first line.
 */
export class Margins {
  private indent?: string;

  constructor(private readonly opening: Opening) {}

  /** The text to give the parser, or nothing while it may yet turn out to be white space and the tag. */
  toParse(text: string, partial: boolean): string | undefined {
    const { reasoningStart } = this.opening;
    const trimmed = text.trimStart();
    if (reasoningStart === undefined || trimmed === text) return text;
    if (trimmed.startsWith(reasoningStart)) return trimmed;
    return partial && reasoningStart.startsWith(trimmed) ? undefined : text;
  }

  /** A parse of `text`, with the indentation put back. */
  indented(text: string, parsed: Parsed): Parsed {
    if (parsed.content === "") return parsed;
    this.indent ??= this.indentBefore(text, text.lastIndexOf(parsed.content));
    return { ...parsed, content: this.indent + parsed.content };
  }

  private indentBefore(text: string, end: number): string {
    let start = end;
    while (start > 0 && " \t".includes(text.charAt(start - 1))) start--;
    const startsLine = start === 0 ? this.opening.startsLine : text[start - 1] === "\n";
    // One space in the middle of a line only parts the content from a tag.
    return startsLine || end - start > 1 ? text.slice(start, end) : "";
  }
}
