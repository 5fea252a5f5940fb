import { RequestError } from "../../../common/support/errors.ts";
import type { JsonObject, Tool, ToolCall } from "../types.ts";

/** A template's Jinja source, and the text of its `bos_token` and `eos_token` variables. */
export interface TemplateSource {
  source: string;
  bos: string;
  eos: string;
}

/** What a template can do, according to llama.cpp's analysis. */
export interface Abilities {
  listsTools: boolean;
  writesToolCalls: boolean;
  parallelToolCalls: boolean;
  thinks: boolean;
}

/** A message as templates read it, which is OpenAI's shape. */
export interface TemplateMessage {
  role: string;
  content: string;
  reasoning_content?: string;
  tool_calls?: { type: "function"; id: string; function: { name: string; arguments: string } }[];
  tool_call_id?: string;
  name?: string;
}

export interface RenderRequest {
  template: TemplateSource;
  messages: TemplateMessage[];
  tools: Tool[];
  toolChoice: "auto" | "none" | "required";
  parallelToolCalls: boolean;
  schema?: JsonObject;
  /** `open` begins the assistant's turn, and `continue` leaves the last message unfinished. */
  ending: "open" | "closed" | "continue";
  thinking: boolean;
  separateReasoning: boolean;
  variables: JsonObject;
  /** If set, the chat process keeps the reply's parser under this id. */
  parser?: number;
}

export interface Rendering {
  prompt: string;
  /** The end of the prompt that belongs to the assistant's turn. Grammar and parser both begin there. */
  generationPrompt: string;
  /** It is empty when the reply is unconstrained. */
  grammar: string;
  triggers?: { words: string[]; patterns: string[] };
  /** Control tokens that the parser must see. */
  preserved: string[];
  stops: string[];
  reasoningStart: string;
  reasoningEnds: string[];
  /**
   * It is absent when the whole reply is content. `markers` are the strings that can end free text, and `prefilled` is
   * the parse of the part of the reply that the prompt already holds.
   */
  parser?: { markers: string[]; prefilled: Parsed };
}

/** Where a reply's text goes. `arguments` are those of the latest call. */
export type Field = "reasoning" | "content" | "arguments";

/** The parse of a whole or partial reply. */
export interface Parsed {
  reasoning: string;
  content: string;
  toolCalls: ToolCall[];
  /** Set if the reply ends in the middle of this field's free text. */
  inside?: Field;
  /** If a finished reply departs from its format, this is its text from that point on. */
  unread?: string;
}

/** The methods of the chat process. None depends on an earlier call, except that `parse` needs a kept parser. */
export interface Methods {
  describe: { request: { template: TemplateSource }; answer: Abilities };
  render: { request: RenderRequest; answer: Rendering };
  /** Answers null if the process no longer has the parser. The caller then sends `origin`, from which it is rebuilt. */
  parse: { request: { parser: number; text: string; partial: boolean; origin?: RenderRequest }; answer: Parsed | null };
  release: { request: { parser: number }; answer: null };
  grammar: { request: { schema: JsonObject }; answer: string };
}

/** llama.cpp threw an exception on a call's input. The process can still be used. */
export class Refusal extends Error {}

/** For `catch`: gives `undefined` if llama.cpp refused the call, and throws any other error again. */
export function ignoreRefusal(error: unknown): undefined {
  if (!(error instanceof Refusal)) throw error;
}

/** For `catch`: reports llama.cpp's refusal as the client's mistake in `field`. */
export function blame(field: string, what: string): (error: unknown) => never {
  return (error) => {
    throw error instanceof Refusal ? new RequestError("invalid", `${what}: ${error.message.trim()}`, field) : error;
  };
}
