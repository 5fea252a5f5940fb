import type { ReplyEvent } from "../types.ts";
import { StopStrings } from "./stop-strings.ts";

/** The tags around reasoning at the beginning of the content. `start` is empty if the prompt holds it. */
export interface InlineReasoning {
  start: string;
  ends: string[];
}

/** The tags to expect from a model that reasons although its template has no tags for reasoning. */
const USUAL_TAGS: InlineReasoning = { start: "<think>", ends: ["</think>"] };

/** Passes a reply's events on until its answer holds a stop string. Stop strings in reasoning or calls are ignored. */
export class AnswerStops {
  hasToolCalls = false;
  private readonly scanner: StopStrings;
  private readonly lead: ReasoningLead;
  /**
   * Follows the raw text as `lead` follows the content, since some parsers leave the closing tag out of the content.
   */
  private readonly written: ReasoningLead;
  private readonly events: ReplyEvent[] = [];
  private stop?: string;

  constructor(stops: string[], inline = USUAL_TAGS) {
    this.scanner = new StopStrings(stops);
    this.lead = new ReasoningLead(inline);
    this.written = new ReasoningLead(inline);
  }

  /** Takes a token's text and the events that it gave. Returns the stop string once one has come. */
  push(text: string, events: ReplyEvent[]): string | undefined {
    for (const event of events) {
      if (this.stop !== undefined) break;
      if (event.type === "content") {
        const [reasoning, answer] = this.lead.split(event.text, this.written.closed);
        this.scanAnswer(answer, reasoning);
      } else {
        this.say(this.lead.flush() + this.scanner.flush());
        this.lead.close();
        this.events.push(event);
        this.hasToolCalls ||= event.type === "tool_call";
      }
    }
    this.written.split(text);
    return this.stop;
  }

  end(events: ReplyEvent[]): string | undefined {
    if (this.push("", events) === undefined) this.scanAnswer(this.lead.flush());
    if (this.stop === undefined) this.say(this.scanner.flush());
    return this.stop;
  }

  take(): ReplyEvent[] {
    return this.events.splice(0);
  }

  private scanAnswer(answer: string, reasoning = ""): void {
    const { text, stop } = this.scanner.push(answer);
    this.say(reasoning + text);
    this.stop = stop;
  }

  private say(text: string): void {
    if (text !== "") this.events.push({ type: "content", text });
  }
}

/**
 * Splits streamed content into any reasoning at its start, and the answer. The tags, and the white space after them,
 * count as reasoning.
 */
class ReasoningLead {
  private place: "before" | "inside" | "after" | "answer" = "before";
  /** Content that may still turn out to be the opening tag. */
  private held = "";
  /** The end of the reasoning so far, kept because a closing tag may span two pieces. */
  private tail = "";
  private readonly end: RegExp;

  constructor(private readonly tags: InlineReasoning) {
    this.end = new RegExp(tags.ends.map(RegExp.escape).join("|"));
  }

  get closed(): boolean {
    return this.place === "after" || this.place === "answer";
  }

  /** Marks the end of reasoning or of a tool call. The white space that follows is not yet the answer. */
  close(): void {
    this.place = "after";
  }

  /** `overdue` means that the raw text has closed its reasoning, so the reasoning ends here even if no tag is found. */
  split(piece: string, overdue = false): [reasoning: string, answer: string] {
    const text = this.flush() + piece;
    let length = 0;
    if (this.place === "before") {
      const opening = text.trimStart();
      if (opening.startsWith(this.tags.start)) this.place = "inside";
      else if (this.tags.start.startsWith(opening)) this.held = text;
      else this.place = "answer";
    }
    if (this.place === "inside") {
      const seen = this.tail + text;
      const found = this.end.exec(seen);
      if (found) length = found.index + found[0].length - this.tail.length;
      else if (!overdue) length = text.length;
      this.tail = seen.slice(-this.end.source.length);
      if (found || overdue) this.close();
    }
    if (this.place === "after") {
      length = text.length - text.slice(length).trimStart().length;
      if (length < text.length) this.place = "answer";
    }
    return this.place === "before" ? ["", ""] : [text.slice(0, length), text.slice(length)];
  }

  flush(): string {
    const { held } = this;
    this.held = "";
    return held;
  }
}
