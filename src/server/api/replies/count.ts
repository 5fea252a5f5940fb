import type { Input } from "../../chat/types.ts";
import type { Exchange } from "../http/endpoint.ts";
import { abilityOf, withModel } from "../http/leases.ts";

export function countInput(exchange: Exchange, model: string | undefined, input: Input) {
  return withModel(exchange, model, async (lease) => ({
    input_tokens: await abilityOf(lease, "chat").countTokens(input),
  }));
}
