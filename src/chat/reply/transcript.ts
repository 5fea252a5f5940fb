import type { Parsed } from "../native/protocol.ts";
import type { ReplyEvent, ToolCall } from "../types.ts";

export type Field = "reasoning" | "content";

/** Shorter ids that a model writes, such as "0", repeat from turn to turn. */
const MIN_ID_LENGTH = 9;

/** What the client has been told of a reply, and the events that it has yet to be sent. */
export class Transcript {
  private readonly told: Record<Field, string>;
  private readonly calls: ToolCall[] = [];
  private events: ReplyEvent[] = [];

  /** The client wrote the `prefilled` text itself, so it is not repeated. */
  constructor(prefilled?: Parsed) {
    this.told = { reasoning: prefilled?.reasoning ?? "", content: prefilled?.content ?? "" };
  }

  get hasToolCalls(): boolean {
    return this.calls.length > 0;
  }

  append(field: Field, text: string): void {
    if (text === "") return;
    this.told[field] += text;
    const last = this.events.at(-1);
    if (last?.type === field) last.text += text;
    else this.events.push({ type: field, text });
  }

  /** Tells whatever a parse adds, and returns whether it added anything. */
  extend(parsed: Parsed, partial: boolean): boolean {
    const reasoning = growth(this.told.reasoning, parsed.reasoning);
    const content = growth(this.told.content, parsed.content);
    this.append("reasoning", reasoning);
    this.append("content", content);
    const before = this.events.length;
    for (const [index, call] of parsed.toolCalls.entries()) {
      // Until its arguments begin, a name may still be the beginning of a longer one.
      if (partial && index === parsed.toolCalls.length - 1 && call.arguments.length <= 1) break;
      this.extendCall(index, call);
    }
    return reasoning !== "" || content !== "" || this.events.length > before;
  }

  take(): ReplyEvent[] {
    const { events } = this;
    this.events = [];
    return events;
  }

  private extendCall(index: number, call: ToolCall): void {
    let told = this.calls[index];
    if (!told) {
      const fit = call.id.length >= MIN_ID_LENGTH && !this.calls.some(({ id }) => id === call.id);
      told = { id: fit ? call.id : newCallId(), name: call.name, arguments: "" };
      this.calls.push(told);
      this.events.push({ type: "tool_call", index, id: told.id, name: told.name });
    }
    const text = growth(told.arguments, call.arguments);
    told.arguments += text;
    if (text !== "") this.events.push({ type: "tool_arguments", index, text });
  }
}

// What was sent cannot be taken back, so a parse that contradicts it adds nothing.
function growth(told: string, parsed: string): string {
  return parsed.startsWith(told) ? parsed.slice(told.length) : "";
}

function newCallId(): string {
  return `call_${crypto.randomUUID().replaceAll("-", "").slice(0, 24)}`;
}
