import { Type } from "@sinclair/typebox";
import { rerank } from "../../embedding/rerank.ts";
import { post, withModel } from "../http/endpoint.ts";
import { invalid } from "../http/errors.ts";
import { optional } from "../http/schema.ts";
import { LIMITS } from "../limits.ts";
import { checkCharacters } from "../replies/checks.ts";

const RerankBody = Type.Object({
  query: Type.String(),
  documents: Type.Array(Type.Union([Type.String(), Type.Object({ text: Type.String() })]), {
    minItems: 1,
    maxItems: LIMITS.embeddingInputs,
  }),
  ...optional({ model: Type.String(), top_n: Type.Integer({ minimum: 1 }), return_documents: Type.Boolean() }),
});

export const reranking = post(
  ["/v1/rerank", "/v1/reranking", "/rerank", "/reranking"],
  "Order documents by their relevance to a query",
  RerankBody,
  (exchange, body) => {
    const texts = body.documents.map((document) => (typeof document === "string" ? document : document.text));
    if (body.query.length * texts.length > LIMITS.textCharacters) {
      throw invalid("query", `repeated for each document is over the limit of ${LIMITS.textCharacters} characters`);
    }
    return withModel(exchange, body.model, async ({ name, inference }) => {
      using _place = inference.reserve(1);
      for (const [index, { length }] of texts.entries()) {
        checkCharacters(`documents[${index}]`, body.query.length + length, inference.facts.contextSize);
      }
      const { scores, tokens } = await rerank(inference, body.query, texts, exchange.signal);
      const results = scores
        .map((score, index) => ({
          index,
          relevance_score: score,
          document: body.return_documents ? { text: texts[index] } : undefined,
        }))
        .sort((a, b) => b.relevance_score - a.relevance_score)
        .slice(0, body.top_n);
      return { object: "list", model: name, results, usage: { prompt_tokens: tokens, total_tokens: tokens } };
    });
  },
);
