import { type Static, Type } from "@sinclair/typebox";
import type { Truncation } from "../../embedding/inputs.ts";
import { invalid } from "../http/errors.ts";
import { options } from "../http/schema.ts";
import { LIMITS } from "../limits.ts";

const Fields = options({
  truncate: Type.Union([Type.Boolean(), Type.String()]),
  truncation_direction: Type.String(),
  truncate_prompt_tokens: Type.Integer({ minimum: -1 }),
});

/** How the clients of TEI, Cohere, Jina and vLLM ask for overlong inputs to be cut. */
export const TRUNCATION_FIELDS = Fields.properties;

export function truncationOf(body: Static<typeof Fields>): Truncation | undefined {
  const { truncate = false, truncation_direction: direction = "end", truncate_prompt_tokens: tokens = 0 } = body;
  const word = (typeof truncate === "string" ? truncate : direction).toLowerCase();
  if (word === "none" || (!truncate && tokens === 0)) return undefined;
  if (!["start", "left", "end", "right"].includes(word)) {
    const field = typeof truncate === "string" ? "truncate" : "truncation_direction";
    throw invalid(field, "must be start, end, left or right");
  }
  return { side: word === "start" || word === "left" ? "start" : "end", tokens: tokens > 0 ? tokens : undefined };
}

/**
 * Cuts a text that is far longer than the context before it is tokenized, since truncation would drop that part anyway.
 */
export function shortened(text: string, contextSize: number, truncation?: Truncation): string {
  const most = (contextSize * LIMITS.charactersPerContextToken) / 2;
  if (!truncation || text.length <= most) return text;
  return (truncation.side === "end" ? text.slice(0, most) : text.slice(-most)).toWellFormed();
}
