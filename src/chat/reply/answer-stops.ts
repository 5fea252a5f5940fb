import type { ReplyEvent } from "../types.ts";
import { StopStrings } from "./stop-strings.ts";

/** The tags around reasoning at the beginning of the content. `start` is empty if the prompt holds it. */
export interface InlineReasoning {
  start: string;
  ends: string[];
}

/** Passes a reply's events on up to a stop string in its answer. Reasoning and tool calls may hold any. */
export class AnswerStops {
  hasToolCalls = false;
  private readonly scanner: StopStrings;
  private readonly lead?: ReasoningLead;
  private events: ReplyEvent[] = [];
  private stop?: string;

  constructor(stops: string[], inline?: InlineReasoning) {
    this.scanner = new StopStrings(stops);
    this.lead = inline && new ReasoningLead(inline);
  }

  /** Returns the stop string once one has come. */
  push(events: ReplyEvent[]): string | undefined {
    for (const event of events) {
      if (this.stop !== undefined) break;
      if (event.type === "content") this.scan(event.text);
      else {
        this.flush();
        this.events.push(event);
        this.hasToolCalls ||= event.type === "tool_call";
      }
    }
    return this.stop;
  }

  end(events: ReplyEvent[]): string | undefined {
    if (this.push(events) === undefined) this.flush();
    return this.stop;
  }

  take(): ReplyEvent[] {
    const { events } = this;
    this.events = [];
    return events;
  }

  private scan(content: string): void {
    const [reasoning, answer] = this.lead?.split(content) ?? ["", content];
    const { text, stop } = this.scanner.push(answer);
    this.say(reasoning + text);
    this.stop = stop;
  }

  private flush(): void {
    this.say((this.lead?.flush() ?? "") + this.scanner.flush());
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

  split(piece: string): [reasoning: string, answer: string] {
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
      length = found ? found.index + found[0].length - this.tail.length : text.length;
      this.tail = seen.slice(-this.end.source.length);
      if (found) this.place = "after";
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
