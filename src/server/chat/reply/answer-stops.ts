import type { ReplyEvent } from "../types.ts";
import { StopStrings } from "./stop-strings.ts";

/** The tags around reasoning at the beginning of the content. `start` is empty if the prompt holds it. */
export interface InlineReasoning {
  start: string;
  ends: string[];
}

/** What a model writes when it reasons although its template has no place for that. */
const USUAL_TAGS: InlineReasoning = { start: "<think>", ends: ["</think>"] };

/** Passes a reply's events on up to a stop string in its answer. Reasoning and tool calls may hold any. */
export class AnswerStops {
  hasToolCalls = false;
  private readonly scanner: StopStrings;
  private readonly lead: ReasoningLead;
  /** The same in the text as the model wrote it, since some parsers leave the closing tag out of the content. */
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

/** Follows content that may begin with reasoning, which takes in its tags and the blank space after them. */
class ReasoningLead {
  private place: "before" | "inside" | "after" | "answer" = "before";
  /** Content that may still turn out to be the opening tag. */
  private held = "";
  /** The last of the reasoning so far, in which a closing tag may have begun. */
  private tail = "";
  private readonly end: RegExp;

  constructor(private readonly tags: InlineReasoning) {
    this.end = new RegExp(tags.ends.map(RegExp.escape).join("|"));
  }

  get closed(): boolean {
    return this.place === "after" || this.place === "answer";
  }

  /** Notes reasoning or a call that came apart from the content. The blank space after it is not yet the answer. */
  close(): void {
    this.place = "after";
  }

  /** `overdue` says that the model has closed its reasoning, so a closing tag that is not in this piece never comes. */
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
