import type { Sampled } from "../../../common/inference/generation.ts";
import type { Finish, ReplyEvent, ToolCall, Usage } from "../../chat/types.ts";

export type TextPart = { type: "reasoning" | "content"; text: string };
export type CallPart = { type: "tool_call" } & ToolCall;
export type Part = TextPart | CallPart;

/** How a reply ended, and what it cost. */
export interface Outcome {
  finish: Finish;
  usage: Usage;
}

/** A reply's events gathered into runs of one kind, in the order that they came. */
export class Transcript {
  readonly parts: Part[] = [];
  readonly calls: CallPart[] = [];
  readonly tokens: Sampled[] = [];

  add(event: ReplyEvent): void {
    if (event.type === "tokens") {
      this.tokens.push(...event.tokens);
    } else if (event.type === "reasoning" || event.type === "content") {
      const last = this.parts.at(-1);
      if (last?.type === event.type) last.text += event.text;
      else this.parts.push({ type: event.type, text: event.text });
    } else if (event.type === "tool_call") {
      const call: CallPart = { type: "tool_call", id: event.id, name: event.name, arguments: "" };
      this.calls[event.index] = call;
      this.parts.push(call);
    } else if (event.type === "tool_arguments") {
      const call = this.calls[event.index];
      if (call) call.arguments += event.text;
    }
  }

  text(type: TextPart["type"]): string {
    return this.parts.map((part) => (part.type === type ? part.text : "")).join("");
  }
}
