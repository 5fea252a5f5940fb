import type { Input } from "../../chat/types.ts";
import { type Exchange, replierOf, withAnyModel } from "../http/endpoint.ts";

/** Answers with the number of tokens that an input comes to. */
export function countInput(exchange: Exchange, model: string | undefined, input: Input) {
  return withAnyModel(exchange, model, async (lease) => ({ input_tokens: await replierOf(lease).countTokens(input) }));
}
