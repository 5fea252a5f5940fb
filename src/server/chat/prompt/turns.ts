import { attempt } from "../../../common/support/attempt.ts";
import { isObject, mapLeaves } from "../../../common/support/json.ts";
import { parseExactly } from "../../../common/support/json-reader.ts";
import type { TemplateMessage } from "../native/protocol.ts";
import type { ContentPart, Message, ToolCall } from "../types.ts";
import type { Placeholders } from "./placeholders.ts";

/** A message whose parts are joined into one text, with placeholders for its images and hidden control tokens. */
export interface Turn {
  role: Message["role"];
  text: string;
  reasoning?: string;
  calls: ToolCall[];
  /** The call that a tool's result answers. */
  answers?: { id?: string; name?: string };
}

export const instructs = ({ role }: Pick<Turn, "role">) => role === "system" || role === "developer";

/**
 * Control tokens are hidden in whatever came from a user or a tool. System prompts and the assistant's own words
 * may use them on purpose.
 */
export function toTurns(messages: Message[], placeholders: Placeholders): Turn[] {
  const names = new Map<string | undefined, string>();
  return messages.map((message): Turn => {
    const { role } = message;
    const text = joinParts(message.content, placeholders, role === "user" || role === "tool");
    if (message.role === "tool") {
      const id = message.toolCallId;
      return { role, text, calls: [], answers: { id, name: message.name ?? names.get(id) } };
    }
    if (message.role !== "assistant") return { role, text, calls: [] };
    const calls = (message.toolCalls ?? []).map((call) => {
      names.set(call.id, call.name);
      return { ...call, arguments: placeholders.literal(asJsonObject(call.arguments)) };
    });
    return { role, text, calls, reasoning: message.reasoning };
  });
}

export function toTemplateMessage({ role, text, reasoning, calls, answers }: Turn): TemplateMessage {
  return {
    role,
    content: text,
    reasoning_content: reasoning,
    tool_calls:
      calls.length > 0 ? calls.map(({ id, ...call }) => ({ type: "function", id, function: call })) : undefined,
    tool_call_id: answers?.id,
    name: answers?.name,
  };
}

// The parts are joined because some templates read only the first of several.
function joinParts(parts: ContentPart[], placeholders: Placeholders, literal: boolean): string {
  return parts
    .map((part, index) => {
      if (part.kind === "image" || part.kind === "audio") return placeholders.image(part.bytes);
      if (part.kind !== "text") throw new Error(`${part.field} has not been through the attachment reader`);
      const separator = parts[index - 1]?.kind === "text" ? "\n" : "";
      return separator + (literal ? placeholders.literal(part.text) : part.text);
    })
    .join("");
}

// Most templates walk a call's arguments as an object, and throw on anything else.
function asJsonObject(text: string): string {
  if (text.trim() === "") return "{}";
  const value = attempt(() => parseExactly(text));
  // Text that is no JSON object was usually cut off by a token limit.
  if (!isObject(value)) return JSON.stringify({ invalid_arguments: text.toWellFormed() });
  // Escapes can hide a control token's spelling or half a surrogate pair, so JSON that has any is written again.
  return text.includes("\\u") ? JSON.stringify(mapLeaves(value, wellFormed)) : text;
}

function wellFormed(leaf: unknown): unknown {
  return typeof leaf === "string" ? leaf.toWellFormed() : leaf;
}
