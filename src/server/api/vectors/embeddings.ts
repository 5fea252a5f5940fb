import { setImmediate as nextTurn } from "node:timers/promises";
import { type Static, Type } from "@sinclair/typebox";
import { type EmbedOptions, embedTexts, type Pieces } from "../../embedding/embed.ts";
import type { Embedder } from "../../embedding/inputs.ts";
import { type Exchange, jsonText, post } from "../http/endpoint.ts";
import { invalid } from "../http/errors.ts";
import { withAbility } from "../http/leases.ts";
import { oneOf, optional, options } from "../http/schema.ts";
import { LIMITS } from "../limits.ts";
import { checkCharacters } from "../replies/checks.ts";
import { Prompts, plainPrompts } from "../replies/prompts.ts";
import { shortened, TRUNCATION_FIELDS, truncationOf } from "./truncation.ts";

const SHARED_FIELDS = optional({ model: Type.String(), ...TRUNCATION_FIELDS });

const EmbeddingsBody = Type.Object({
  input: Prompts,
  ...SHARED_FIELDS,
  ...optional({
    encoding_format: oneOf("float", "base64"),
    dimensions: Type.Integer({ minimum: 1 }),
    embd_normalize: Type.Literal(2),
  }),
});

const WHOSE_TOKENS =
  "holds token ids, which may be another tokenizer's: send text (in LangChain, set check_embedding_ctx_length=False), " +
  "or start the server with --embedding-token-ids model if they are this model's";

export const embeddings = post(["/v1/embeddings"], "Embed texts", EmbeddingsBody, (exchange, body) => {
  const inputs = inputsOf(body.input);
  const hasTokens = inputs.some((pieces) => pieces.some((piece) => typeof piece === "number"));
  if (exchange.settings.embeddingTokenIds === "refuse" && hasTokens) throw invalid("input", WHOSE_TOKENS);
  const asked = { dimensions: body.dimensions, truncation: truncationOf(exchange, body) };
  return withAbility(exchange, body.model, "embed", async (embedder, lease) => {
    const { vectors, tokens } = await embedInputs(exchange, embedder, inputs, asked);
    const usage = { prompt_tokens: tokens, total_tokens: tokens };
    const head = JSON.stringify({ object: "list", model: lease.name, usage });
    const data = await spell(vectors, (vector, index) => {
      const bytes = Buffer.from(vector.buffer, vector.byteOffset, vector.byteLength);
      const embedding = body.encoding_format === "base64" ? bytes.toString("base64") : Array.from(vector);
      return { object: "embedding", index, embedding };
    });
    return jsonText(`${head.slice(0, -1)},"data":${data}}`);
  });
});

const LlamaBody = options({
  input: Prompts,
  content: Prompts,
  embd_normalize: Type.Union([Type.Literal(2), Type.Literal(-1)]),
  ...SHARED_FIELDS,
});

// Only llama-server's clients come here, so token ids are the model's own.
export const llamaEmbeddings = post(
  ["/embedding", "/embeddings"],
  "Embed texts or their tokens, in llama-server's dialect",
  LlamaBody,
  (exchange, body) => {
    const given = body.input ?? body.content;
    if (given === undefined) throw invalid("content", "is required");
    const [inputs, truncation] = [inputsOf(given), truncationOf(exchange, body)];
    return withAbility(exchange, body.model, "embed", async (embedder) => {
      const { pooling, embeddingSize: width } = embedder.facts;
      const raw = pooling === "none" || body.embd_normalize === -1;
      const { vectors } = await embedInputs(exchange, embedder, inputs, { truncation, raw });
      const rowsOf = (vector: Float32Array) =>
        Array.from({ length: vector.length / width }, (_, row) => [...vector.subarray(row * width, (row + 1) * width)]);
      return jsonText(await spell(vectors, (vector, index) => ({ index, embedding: rowsOf(vector) })));
    });
  },
);

function inputsOf(given: Static<typeof Prompts>): Pieces[] {
  const prompts = plainPrompts(given, "input");
  if (prompts.length > LIMITS.embeddingInputs)
    throw invalid("input", `is over the limit of ${LIMITS.embeddingInputs} inputs`);
  if (prompts.some(({ media }) => media?.length)) throw invalid("input", "holds a file, and only text is embedded");
  return prompts.map(({ pieces }) => pieces);
}

/** Holds a place in the queue, and refuses what is far too long before it is tokenized. */
export async function embedInputs(exchange: Exchange, embedder: Embedder, given: Pieces[], asked: EmbedOptions) {
  using _place = embedder.reserve(1);
  const { contextSize } = embedder.facts;
  const inputs = given.map((pieces, index) => {
    const kept = pieces.map((piece) =>
      typeof piece === "string" ? shortened(piece, index, contextSize, asked.truncation) : piece,
    );
    const length = kept.reduce<number>((sum, piece) => sum + (typeof piece === "string" ? piece.length : 1), 0);
    checkCharacters(`input[${index}]`, length, contextSize);
    return kept;
  });
  const result = await embedTexts(embedder, inputs, asked, exchange.signal);
  exchange.logged.count(result.tokens);
  return result;
}

/** A JSON array with an entry for each vector. That can be millions of numbers, so other requests get turns meanwhile. */
export async function spell(
  vectors: Float32Array[],
  entry: (vector: Float32Array, index: number) => object,
): Promise<string> {
  const entries: string[] = [];
  for (const [index, vector] of vectors.entries()) {
    entries.push(JSON.stringify(entry(vector, index)));
    if (index % 32 === 31) await nextTurn();
  }
  return `[${entries.join()}]`;
}
