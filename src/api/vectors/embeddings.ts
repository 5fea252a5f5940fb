import { setImmediate as nextTurn } from "node:timers/promises";
import { Type } from "@sinclair/typebox";
import { embedTexts } from "../../embedding/embed.ts";
import { post, withModel } from "../http/endpoint.ts";
import { invalid } from "../http/errors.ts";
import { oneOf, optional } from "../http/schema.ts";
import { LIMITS } from "../limits.ts";
import { checkCharacters } from "../replies/checks.ts";
import { TokenId } from "../replies/sampling.ts";

const Tokens = Type.Array(TokenId, { minItems: 1 });

const EmbeddingsBody = Type.Object({
  input: Type.Union([
    Type.String(),
    Type.Array(Type.Union([Type.String(), Tokens]), { minItems: 1, maxItems: LIMITS.embeddingInputs }),
    Tokens,
  ]),
  ...optional({
    model: Type.String(),
    encoding_format: oneOf("float", "base64"),
    dimensions: Type.Integer({ minimum: 1 }),
    embd_normalize: Type.Literal(2),
  }),
});

const WHOSE_TOKENS =
  "holds token ids, which may be another tokenizer's: send text (in LangChain, set check_embedding_ctx_length=False), " +
  "or start the server with --embedding-token-ids model if they are this model's";

export const embeddings = post(["/v1/embeddings"], "Embed texts", EmbeddingsBody, (exchange, body) => {
  const inputs = typeof body.input === "string" || isTokens(body.input) ? [body.input] : body.input;
  if (exchange.settings.embeddingTokenIds === "refuse" && inputs.some(Array.isArray))
    throw invalid("input", WHOSE_TOKENS);
  return withModel(exchange, body.model, async ({ name, inference }) => {
    using _place = inference.reserve(1);
    for (const [index, { length }] of inputs.entries())
      checkCharacters(`input[${index}]`, length, inference.facts.contextSize);
    const { vectors, tokens } = await embedTexts(inference, inputs, body, exchange.signal);
    const head = JSON.stringify({
      object: "list",
      model: name,
      usage: { prompt_tokens: tokens, total_tokens: tokens },
    });
    const data = await spell(vectors, body.encoding_format === "base64");
    return new Response(`${head.slice(0, -1)},"data":[${data.join()}]}`, {
      headers: { "content-type": "application/json" },
    });
  });
});

function isTokens(input: unknown[]): input is number[] {
  return typeof input[0] === "number";
}

/** A full batch is millions of numbers, so other requests get a turn between slices of it. */
async function spell(vectors: Float32Array[], base64: boolean): Promise<string[]> {
  const entries: string[] = [];
  for (const [index, vector] of vectors.entries()) {
    const embedding = base64
      ? Buffer.from(vector.buffer, vector.byteOffset, vector.byteLength).toString("base64")
      : Array.from(vector);
    entries.push(JSON.stringify({ object: "embedding", index, embedding }));
    if (index % 32 === 31) await nextTurn();
  }
  return entries;
}
