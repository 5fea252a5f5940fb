import { type Static, Type } from "@sinclair/typebox";
import type { Truncation } from "../../embedding/inputs.ts";
import { rerank } from "../../embedding/rerank.ts";
import { type Exchange, post } from "../http/endpoint.ts";
import { invalid } from "../http/errors.ts";
import { withAbility } from "../http/leases.ts";
import { optional } from "../http/schema.ts";
import { LIMITS } from "../limits.ts";
import { checkCharacters } from "../replies/checks.ts";
import { newId } from "../replies/job.ts";
import { shortened, TRUNCATION_FIELDS, truncationOf } from "./truncation.ts";

const Documents = Type.Array(Type.Union([Type.String(), Type.Object({ text: Type.String() })]), {
  minItems: 1,
  maxItems: LIMITS.embeddingInputs,
});

const RerankBody = Type.Object({
  query: Type.String(),
  ...optional({
    documents: Documents,
    texts: Documents,
    model: Type.String(),
    top_n: Type.Integer({ minimum: 1 }),
    return_documents: Type.Boolean(),
    return_text: Type.Boolean(),
    max_tokens_per_doc: Type.Integer({ minimum: 1 }),
    ...TRUNCATION_FIELDS,
  }),
});
type RerankBody = Static<typeof RerankBody>;

/** Cohere cuts every document, by default to this. */
const COHERE_TOKENS = 4096;

export const reranking = post(
  ["/v1/rerank", "/v1/reranking", "/rerank", "/reranking"],
  "Order documents by their relevance to a query",
  RerankBody,
  async (exchange, body) => {
    const tokens = body.max_tokens_per_doc;
    const { name, ranked, usage } = await rank(
      exchange,
      body,
      tokens ? { side: "end", tokens } : truncationOf(exchange, body),
    );
    // A request with `texts` comes from a client of Text Embeddings Inference (TEI), and gets that server's reply.
    if (!body.documents) return ranked.map(({ text, ...entry }) => (body.return_text ? { ...entry, text } : entry));
    const results = ranked.map(({ index, score, text }) => ({
      index,
      relevance_score: score,
      document: body.return_documents ? { text } : undefined,
    }));
    return { object: "list", model: name, results, usage: { prompt_tokens: usage, total_tokens: usage } };
  },
);

export const cohereReranking = post(
  ["/v2/rerank"],
  "The same, in Cohere's dialect",
  RerankBody,
  async (exchange, body) => {
    const truncation = { side: "end", tokens: body.max_tokens_per_doc ?? COHERE_TOKENS } as const;
    const { ranked, usage, givesProbabilities } = await rank(exchange, body, truncation);
    const probability = (score: number) => (givesProbabilities ? score : 1 / (1 + Math.exp(-score)));
    return {
      id: newId(""),
      results: ranked.map(({ index, score }) => ({ index, relevance_score: probability(score) })),
      meta: { api_version: { version: "2" }, tokens: { input_tokens: usage } },
    };
  },
);

function rank(exchange: Exchange, body: RerankBody, truncation?: Truncation) {
  const texts = (body.documents ?? body.texts)?.map((document) =>
    typeof document === "string" ? document : document.text,
  );
  if (!texts) throw invalid("documents", "is required");
  if (body.query.length * texts.length > LIMITS.textCharacters) {
    throw invalid("query", `repeated for each document is over the limit of ${LIMITS.textCharacters} characters`);
  }
  return withAbility(exchange, body.model, "embed", async (embedder, { name }) => {
    using _place = embedder.reserve(1);
    const { contextSize, templates } = embedder.facts;
    const kept = texts.map((text, index) => shortened(text, index, contextSize, truncation));
    for (const [index, { length }] of kept.entries()) {
      checkCharacters(`documents[${index}]`, body.query.length + length, contextSize);
    }
    const { scores, tokens } = await rerank(embedder, body.query, kept, exchange.signal, truncation);
    exchange.logged.count(tokens);
    const ranked = scores
      .map((score, index) => ({ index, score, text: texts[index] }))
      .sort((a, b) => b.score - a.score);
    // A language model's score is the probability of "yes", and a cross-encoder's is a logit.
    return {
      name,
      ranked: ranked.slice(0, body.top_n),
      usage: tokens,
      givesProbabilities: templates.rerank !== undefined,
    };
  });
}
