import type { Input, ReplyRequest } from "../../chat/types.ts";
import { RequestError } from "../../support/errors.ts";
import { invalid } from "../http/errors.ts";
import { LIMITS } from "../limits.ts";

/** The limits that no dialect's schema can state. */
export function checkRequest({ input, format }: ReplyRequest): void {
  const tooLarge = (value: unknown) => JSON.stringify(value ?? null).length > LIMITS.schemaCharacters;
  const problem = `is over the limit of ${LIMITS.schemaCharacters} characters`;
  if (format?.kind === "json" && tooLarge(format.schema))
    throw invalid("response_format", `has a schema that ${problem}`);
  if (input.kind === "chat" && tooLarge(input.tools)) throw invalid("tools", problem);
}

/** Refuses, without tokenizing it, a prompt far too long for the context. */
export function checkLength(input: Input, contextSize: number): void {
  checkCharacters(input.kind === "chat" ? "messages" : "prompt", characters(input), contextSize);
}

export function checkCharacters(field: string, length: number, contextSize: number): void {
  if (length <= contextSize * LIMITS.charactersPerContextToken) return;
  const size = `${length} characters, which exceeds the available context size (${contextSize} tokens)`;
  throw new RequestError("overflow", `${field} comes to ${size}: shorten it or raise --ctx-size`, field);
}

/** Bounds a conversation that is only rendered or counted. */
export function checkTextLength(input: Input): void {
  if (characters(input) <= LIMITS.textCharacters) return;
  throw invalid("messages", `is over the limit of ${LIMITS.textCharacters} characters`);
}

function characters(input: Input): number {
  const sum = (lengths: number[]) => lengths.reduce((total, length) => total + length, 0);
  switch (input.kind) {
    case "plain":
      return sum(input.pieces.map((piece) => (typeof piece === "string" ? piece.length : 1)));
    case "infill":
      return (
        sum([input.prefix, input.suffix, input.middle ?? ""].map((text) => text.length)) +
        sum((input.files ?? []).map((file) => file.text.length))
      );
    case "chat":
      // Reasoning is left out, since templates drop that of earlier turns.
      return sum(
        input.messages.flatMap((message) => [
          ...message.content.map((part) => (part.kind === "text" ? part.text.length : 1)),
          ...((message.role === "assistant" && message.toolCalls) || []).map((call) => call.arguments.length),
        ]),
      );
  }
}
