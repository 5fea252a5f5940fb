import { RequestError } from "../../../common/support/errors.ts";
import type { JsonObject, Tool, ToolCall } from "../types.ts";

/** Jinja source, and the spellings of the tokens that it may name. */
export interface TemplateSource {
  source: string;
  bos: string;
  eos: string;
}

/** What llama.cpp finds that a template can do. */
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
  /** The id to keep the reply's parser under. */
  parser?: number;
}

export interface Rendering {
  prompt: string;
  /** The end of the prompt that belongs to the assistant's turn. Grammar and parser both begin there. */
  generationPrompt: string;
  /** Empty when the reply is free. */
  grammar: string;
  triggers?: { words: string[]; patterns: string[] };
  /** Control tokens that the parser must see. */
  preserved: string[];
  stops: string[];
  reasoningStart: string;
  reasoningEnds: string[];
  /** Absent when the whole reply is content. Only a marker ends a run of free text. */
  parser?: { markers: string[]; prefilled: Parsed };
}

/** Where a reply's text goes. `arguments` are those of the latest call. */
export type Field = "reasoning" | "content" | "arguments";

/** A reply so far. */
export interface Parsed {
  reasoning: string;
  content: string;
  toolCalls: ToolCall[];
  /** The field whose free text the reply ends in. */
  inside?: Field;
  /** The end of a whole reply, from where it departs from its format. */
  unread?: string;
}

/** The methods of the chat process. None depends on an earlier call, except that `parse` needs a kept parser. */
export interface Methods {
  describe: { request: { template: TemplateSource }; answer: Abilities };
  render: { request: RenderRequest; answer: Rendering };
  /** Answers null when the parser is no longer held. `origin` makes it again. */
  parse: { request: { parser: number; text: string; partial: boolean; origin?: RenderRequest }; answer: Parsed | null };
  release: { request: { parser: number }; answer: null };
  grammar: { request: { schema: JsonObject }; answer: string };
}

/** llama.cpp threw on a call's input. The process is still sound. */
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
