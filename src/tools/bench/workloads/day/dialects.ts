import { type Static, type TSchema, Type } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";

/** What an agent adds to its conversation. A `step` is the model's reasoning and call, and the tool's result. */
export type Entry =
  | { kind: "system" | "developer" | "user"; parts: string[] }
  | { kind: "step"; id: string; reasoning: string; tool: string; result: string }
  | { kind: "answer"; text: string };

export interface Session {
  tools: { name: string; description: string }[];
  entries: Entry[];
}

/** How a request limits its reply. */
export interface Ending {
  tokens: number;
  stop?: string[];
}

export interface Outcome {
  text: string;
  promptTokens: number;
  cachedTokens: number;
}

/** One API's way to send a session, and to read the reply. */
export interface Dialect {
  route: string;
  body(session: Session, ending: Ending): object;
  read(reply: unknown): Outcome;
}

const PARAMETERS = { type: "object", properties: { path: { type: "string" } }, required: ["path"] };
const ARGUMENTS = { path: "notes.txt" };

const Count = Type.Optional(Type.Number());
const Cached = Type.Optional(Type.Union([Type.Object({ cached_tokens: Count }), Type.Null()]));
const Parts = Type.Array(Type.Object({ type: Type.String(), text: Type.Optional(Type.String()) }));

const typed = (type: string, parts: string[]) => parts.map((text) => ({ type, text }));

function textOf(parts: Static<typeof Parts>, wanted: string): string {
  return parts.map(({ type, text = "" }) => (type === wanted ? text : "")).join("");
}

function reader<Schema extends TSchema>(schema: Schema, read: (reply: Static<Schema>) => Outcome): Dialect["read"] {
  return (reply) => {
    if (Value.Check(schema, reply)) return read(reply);
    throw new Error(`a reply lacks its text or its token counts: ${JSON.stringify(reply).slice(0, 300)}`);
  };
}

export const CHAT: Dialect = {
  route: "/v1/chat/completions",
  body: ({ tools, entries }, { tokens, stop }) => ({
    max_tokens: tokens,
    stop,
    tools: tools.map((tool) => ({ type: "function", function: { ...tool, parameters: PARAMETERS } })),
    messages: entries.flatMap((entry): object[] => {
      if (entry.kind === "answer") return [{ role: "assistant", content: entry.text }];
      if (entry.kind !== "step") return [{ role: entry.kind, content: entry.parts.join("\n") }];
      const { id, reasoning, tool: name, result } = entry;
      const call = { id, type: "function", function: { name, arguments: JSON.stringify(ARGUMENTS) } };
      return [
        { role: "assistant", content: "", reasoning_content: reasoning, tool_calls: [call] },
        { role: "tool", tool_call_id: id, content: result },
      ];
    }),
  }),
  read: reader(
    Type.Object({
      choices: Type.Array(Type.Object({ message: Type.Object({ content: Type.Optional(Type.Unknown()) }) })),
      usage: Type.Object({ prompt_tokens: Type.Number(), prompt_tokens_details: Cached }),
    }),
    ({ choices, usage }) => ({
      text: `${choices[0]?.message.content ?? ""}`,
      promptTokens: usage.prompt_tokens,
      cachedTokens: usage.prompt_tokens_details?.cached_tokens ?? 0,
    }),
  ),
};

export const RESPONSES: Dialect = {
  route: "/v1/responses",
  body: ({ tools, entries }, { tokens, stop }) => ({
    max_output_tokens: tokens,
    stop,
    store: false,
    tools: tools.map((tool) => ({ type: "function", ...tool, parameters: PARAMETERS })),
    input: entries.flatMap((entry): object[] => {
      const message = (role: string, content: object[]) => [{ type: "message", role, content }];
      if (entry.kind === "answer") return message("assistant", typed("output_text", [entry.text]));
      if (entry.kind !== "step") return message(entry.kind, typed("input_text", entry.parts));
      const { id, reasoning, tool: name, result } = entry;
      return [
        { type: "reasoning", summary: [], content: typed("reasoning_text", [reasoning]) },
        { type: "function_call", call_id: id, name, arguments: JSON.stringify(ARGUMENTS) },
        { type: "function_call_output", call_id: id, output: result },
      ];
    }),
  }),
  read: reader(
    Type.Object({
      output: Type.Array(Type.Object({ content: Type.Optional(Parts) })),
      usage: Type.Object({ input_tokens: Type.Number(), input_tokens_details: Cached }),
    }),
    ({ output, usage }) => ({
      text: output.map(({ content = [] }) => textOf(content, "output_text")).join(""),
      promptTokens: usage.input_tokens,
      cachedTokens: usage.input_tokens_details?.cached_tokens ?? 0,
    }),
  ),
};

export const ANTHROPIC: Dialect = {
  route: "/v1/messages",
  body: ({ tools, entries: [first, ...rest] }, { tokens, stop }) => ({
    max_tokens: tokens,
    stop_sequences: stop,
    thinking: { type: "adaptive" },
    tools: tools.map((tool) => ({ ...tool, input_schema: PARAMETERS })),
    system: first?.kind === "system" ? typed("text", first.parts) : undefined,
    messages: (first && first.kind !== "system" ? [first, ...rest] : rest).flatMap((entry): object[] => {
      if (entry.kind === "answer") return [{ role: "assistant", content: entry.text }];
      if (entry.kind !== "step") return [{ role: entry.kind, content: typed("text", entry.parts) }];
      const { id, reasoning, tool: name, result } = entry;
      const thought = { type: "thinking", thinking: reasoning, signature: "" };
      return [
        { role: "assistant", content: [thought, { type: "tool_use", id, name, input: ARGUMENTS }] },
        { role: "user", content: [{ type: "tool_result", tool_use_id: id, content: result }] },
      ];
    }),
  }),
  read: reader(
    Type.Object({
      content: Parts,
      usage: Type.Object({ input_tokens: Type.Number(), cache_read_input_tokens: Count }),
    }),
    ({ content, usage: { input_tokens: computed, cache_read_input_tokens: cached = 0 } }) => ({
      text: textOf(content, "text"),
      promptTokens: computed + cached,
      cachedTokens: cached,
    }),
  ),
};
