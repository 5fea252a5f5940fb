import { isUtf8 } from "node:buffer";
import { Type } from "@sinclair/typebox";
import { tokenizeText } from "../../chat/tokenize.ts";
import { post } from "../http/endpoint.ts";
import { invalid } from "../http/errors.ts";
import { withAbility } from "../http/leases.ts";
import { optional } from "../http/schema.ts";
import { LIMITS } from "../limits.ts";
import { TokenId } from "../replies/sampling.ts";

const TokenizeBody = Type.Object({
  content: Type.String({ maxLength: LIMITS.textCharacters }),
  ...optional({
    model: Type.String(),
    add_special: Type.Boolean(),
    parse_special: Type.Boolean(),
    with_pieces: Type.Boolean(),
  }),
});

export const tokenize = post(["/tokenize"], "Turn text into tokens", TokenizeBody, (exchange, body) =>
  withAbility(exchange, body.model, "internals", async ({ inference }) => {
    const { content, parse_special: special = true, add_special: addSpecial } = body;
    const tokens = await tokenizeText(inference, content, { special, addSpecial });
    if (!body.with_pieces) return { tokens };
    const spell = (bytes: Uint8Array) => (isUtf8(bytes) ? Buffer.from(bytes).toString() : [...bytes]);
    const distinct = new Map(
      [...new Set(tokens)].map((id) => [id, { id, piece: spell(inference.vocabulary.bytes(id)) }]),
    );
    return { tokens: tokens.map((id) => distinct.get(id)) };
  }),
);

const DetokenizeBody = Type.Object({ tokens: Type.Array(TokenId), model: Type.Optional(Type.String()) });

export const detokenize = post(["/detokenize"], "Turn tokens into text", DetokenizeBody, (exchange, body) =>
  withAbility(exchange, body.model, "internals", ({ inference: { vocabulary } }) => {
    const at = body.tokens.findIndex((token) => token >= vocabulary.size);
    if (at >= 0) throw invalid(`tokens[${at}]`, `is not a token of this model, whose last is ${vocabulary.size - 1}`);
    return { content: vocabulary.text(body.tokens) };
  }),
);
