import type { LoadedFacts } from "../../../common/inference/inference.ts";
import { RequestError } from "../../../common/support/errors.ts";
import type { ContentPart, Input, Message } from "../types.ts";

/** Ordinary text has about four characters a token, and deeply indented code about ten. */
export const MAX_CHARACTERS_PER_TOKEN = 32;
/** A text this short is cheap to tokenize, and then the refusal can give its exact size. */
const ALWAYS_TOKENIZED = 2 ** 18;

/** Refuses what the model cannot take, before any work is spent on rendering or tokenizing it. */
export function admit(input: Input, facts: LoadedFacts): void {
  if (input.kind === "chat" && input.messages.length === 0) {
    throw new RequestError("invalid", "messages must not be empty", "messages");
  }
  const characters = textsOf(input).reduce((sum, text) => sum + text.length, 0);
  const pieces = input.kind === "chat" ? input.messages.length : input.kind === "plain" ? input.pieces.length : 0;
  const size = Math.max(characters, pieces * MAX_CHARACTERS_PER_TOKEN);
  requireRoom(size, facts, input.kind === "chat" ? "messages" : "prompt");
}

/** Refuses a count of characters that is far beyond the context. */
export function requireRoom(characters: number, { contextSize }: LoadedFacts, field: string): void {
  if (characters <= Math.max(ALWAYS_TOKENIZED, contextSize * MAX_CHARACTERS_PER_TOKEN)) return;
  const problem = `the request far exceeds the available context size (${contextSize} tokens)`;
  throw new RequestError("overflow", `${problem}: shorten it or raise --ctx-size`, field);
}

/** The text that routing classifies: the first user message, or a plain prompt's text. */
export function openingOf(input: Input): string {
  if (input.kind !== "chat") return textsOf(input).join("");
  return textsOfParts(input.messages.find(({ role }) => role === "user")?.content ?? []).join("\n");
}

function textsOf(input: Input): string[] {
  switch (input.kind) {
    case "plain":
      return input.pieces.filter((piece) => typeof piece === "string");
    case "infill":
      return [...(input.files ?? []).map(({ text }) => text), input.prefix, input.middle ?? "", input.suffix];
    case "chat":
      return [JSON.stringify(input.tools ?? []), ...input.messages.flatMap(textsOfMessage)];
  }
}

// Reasoning is left out, since a template may drop it.
function textsOfMessage(message: Message): string[] {
  const calls = message.role === "assistant" ? (message.toolCalls ?? []) : [];
  return [...textsOfParts(message.content), ...calls.map((call) => call.arguments)];
}

function textsOfParts(parts: ContentPart[]): string[] {
  return parts.flatMap((part) => (part.kind === "text" ? [part.text] : []));
}
