import type { Field, Parsed } from "../native/protocol.ts";
import type { ReplyEvent, ToolCall } from "../types.ts";
import { JsonCursor } from "./json-cursor.ts";

/** A model's own call id is replaced if it is shorter than this, since ids such as "0" repeat from turn to turn. */
const MIN_ID_LENGTH = 9;

/** Turns successive parses of a reply into events, by remembering what the client has already been told. */
export class Deltas {
  private readonly told: { reasoning: string; content: string };
  private readonly calls: (ToolCall & { cursor: JsonCursor })[] = [];
  private readonly events: ReplyEvent[] = [];

  /** The client wrote the `prefilled` text itself, so it is not repeated. */
  constructor(prefilled?: Parsed) {
    this.told = { reasoning: prefilled?.reasoning ?? "", content: prefilled?.content ?? "" };
  }

  get hasToolCalls(): boolean {
    return this.calls.length > 0;
  }

  append(field: Field, text: string): void {
    if (text === "") return;
    if (field === "arguments") {
      this.appendArguments(this.calls.length - 1, text);
      return;
    }
    this.told[field] += text;
    const last = this.events.at(-1);
    if (last?.type === field) last.text += text;
    else this.events.push({ type: field, text });
  }

  /** Queues events for whatever is new in a parse, and returns whether anything was. */
  extend(parsed: Parsed, partial: boolean): boolean {
    const reasoning = growth(this.told.reasoning, parsed.reasoning);
    const content = growth(this.told.content, parsed.content);
    this.append("reasoning", reasoning);
    this.append("content", content);
    let grew = reasoning !== "" || content !== "";
    for (const [index, call] of parsed.toolCalls.entries()) {
      // Until its arguments begin, a name may still be the beginning of a longer one.
      if (partial && index === parsed.toolCalls.length - 1 && call.arguments.length <= 1) break;
      grew = this.extendCall(index, call) || grew;
    }
    return grew;
  }

  take(): ReplyEvent[] {
    return this.events.splice(0);
  }

  private extendCall(index: number, call: ToolCall): boolean {
    let told = this.calls[index];
    if (!told) {
      const fit = call.id.length >= MIN_ID_LENGTH && !this.calls.some(({ id }) => id === call.id);
      told = { id: fit ? call.id : newCallId(), name: call.name, arguments: "", cursor: new JsonCursor() };
      this.calls.push(told);
      this.events.push({ type: "tool_call", index, id: told.id, name: told.name });
    }
    const text = growth(told.arguments, call.arguments);
    this.appendArguments(index, text);
    return text !== "";
  }

  private appendArguments(index: number, parsed: string): void {
    const call = this.calls[index];
    if (!call || parsed === "") return;
    call.arguments += parsed;
    const text = call.cursor.repaired(parsed);
    const last = this.events.at(-1);
    if (last?.type === "tool_arguments" && last.index === index) last.text += text;
    else this.events.push({ type: "tool_arguments", index, text });
  }
}

// What was sent cannot be taken back, so a parse that contradicts it adds nothing.
function growth(told: string, parsed: string): string {
  return parsed.startsWith(told) ? parsed.slice(told.length) : "";
}

function newCallId(): string {
  return `call_${crypto.randomUUID().replaceAll("-", "").slice(0, 24)}`;
}
