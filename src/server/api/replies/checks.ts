import { RequestError } from "../../../common/support/errors.ts";
import { refuseUnusable } from "../../chat/attachments/reader.ts";
import type { ReplyRequest } from "../../chat/types.ts";
import { TOO_LONG_ADVICE } from "../../embedding/inputs.ts";
import { invalid } from "../http/errors.ts";
import { LIMITS } from "../limits.ts";

/** The limits that no dialect's schema can state. */
export function checkRequest({ input, format }: ReplyRequest): void {
  const tooLarge = (value: unknown) => JSON.stringify(value ?? null).length > LIMITS.schemaCharacters;
  const problem = `is over the limit of ${LIMITS.schemaCharacters} characters`;
  if (format?.kind === "json" && tooLarge(format.schema))
    throw invalid("response_format", `has a schema that ${problem}`);
  if (input.kind !== "chat") return;
  if (tooLarge(input.tools?.concat(input.deferredTools ?? []))) throw invalid("tools", problem);
  refuseUnusable(input.messages);
}

/** Refuses, without tokenizing it, a text far too long for the context. */
export function checkCharacters(field: string, length: number, contextSize: number): void {
  if (length <= contextSize * LIMITS.charactersPerContextToken) return;
  const size = `${length} characters, which exceeds the available context size (${contextSize} tokens)`;
  throw new RequestError("overflow", `${field} comes to ${size}: ${TOO_LONG_ADVICE}`, field);
}
