import { Type } from "@sinclair/typebox";
import { jsonText, post } from "../http/endpoint.ts";
import { withAbility } from "../http/leases.ts";
import { options } from "../http/schema.ts";
import { LIMITS } from "../limits.ts";
import { embedInputs, spell } from "../vectors/embeddings.ts";
import { truncationOf } from "../vectors/truncation.ts";
import { durations, keepAlive, TARGET_FIELDS } from "./route.ts";

const EmbedBody = options({
  ...TARGET_FIELDS,
  input: Type.Union([Type.String(), Type.Array(Type.String(), { maxItems: LIMITS.embeddingInputs })]),
  truncate: Type.Boolean(),
  dimensions: Type.Integer({ minimum: 0 }),
});

export const embed = post(["/api/embed"], "Embed texts, in Ollama's dialect", EmbedBody, (exchange, body) => {
  keepAlive(exchange, body);
  const inputs = [body.input || []].flat().map((text) => [text]);
  return withAbility(exchange, body.model, "embed", async (embedder, lease) => {
    const truncation = body.truncate === false ? undefined : ({ side: "end" } as const);
    const dimensions = body.dimensions || undefined;
    const { vectors, tokens } = await embedInputs(exchange, embedder, inputs, { dimensions, truncation });
    const head = JSON.stringify({ model: body.model || lease.name, ...durations(exchange), prompt_eval_count: tokens });
    return jsonText(`${head.slice(0, -1)},"embeddings":${await spell(vectors, (vector) => [...vector])}}`);
  });
});

const EmbeddingsBody = options({ ...TARGET_FIELDS, prompt: Type.String() });

export const embeddings = post(
  ["/api/embeddings"],
  "Embed one text, unnormalized",
  EmbeddingsBody,
  (exchange, body) => {
    keepAlive(exchange, body);
    return withAbility(exchange, body.model, "embed", async (embedder) => {
      const raw = embedder.facts.pooling !== "none";
      const asked = { raw, truncation: truncationOf(exchange, {}) };
      const { vectors } = await embedInputs(exchange, embedder, body.prompt ? [[body.prompt]] : [], asked);
      return { embedding: [...(vectors[0] ?? [])] };
    });
  },
);
