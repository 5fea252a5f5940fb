import { type Static, Type } from "@sinclair/typebox";
import { log } from "../../../common/support/log.ts";
import type { Truncation } from "../../embedding/inputs.ts";
import type { Exchange } from "../http/endpoint.ts";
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

/** What the request asks for or, if it says nothing, what `--truncate-inputs` does. */
export function truncationOf(exchange: Exchange, body: Static<typeof Fields>): Truncation | undefined {
  if (body.truncate === undefined && !body.truncate_prompt_tokens) return serversTruncation(exchange);
  const { truncate = false, truncation_direction: direction = "end", truncate_prompt_tokens: tokens = 0 } = body;
  const word = (typeof truncate === "string" ? truncate : direction).toLowerCase();
  if (word === "none" || (!truncate && tokens === 0)) return undefined;
  if (!["start", "left", "end", "right"].includes(word)) {
    const field = typeof truncate === "string" ? "truncate" : "truncation_direction";
    throw invalid(field, "must be start, end, left or right");
  }
  return { side: word === "start" || word === "left" ? "start" : "end", tokens: tokens > 0 ? tokens : undefined };
}

/** The client has not asked for this, so both it and the log are told. */
function serversTruncation({ settings, replyHeaders }: Exchange): Truncation | undefined {
  if (!settings.truncateInputs) return undefined;
  const cut = new Set<number>();
  return {
    side: "end",
    onCut(index, contextSize) {
      if (cut.size === 0)
        log.warn(`--truncate-inputs cuts the end off a text that is longer than ${contextSize} tokens`);
      const { size } = cut.add(index);
      const warning = `--truncate-inputs cut ${size} ${size === 1 ? "input" : "inputs"}, to fit ${contextSize} tokens`;
      replyHeaders.set("x-engine-warning", JSON.stringify(warning));
    },
  };
}

/**
 * Cuts a text that is far longer than the context before it is tokenized, since truncation would drop that part anyway.
 */
export function shortened(text: string, index: number, contextSize: number, truncation?: Truncation): string {
  const most = (contextSize * LIMITS.charactersPerContextToken) / 2;
  if (!truncation || text.length <= most) return text;
  truncation.onCut?.(index, contextSize);
  return (truncation.side === "end" ? text.slice(0, most) : text.slice(-most)).toWellFormed();
}
