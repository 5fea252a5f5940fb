import { expect, test } from "bun:test";
import OpenAI from "openai";
import { LIMITS } from "../../../src/server/api/limits.ts";
import { END, startApi } from "./double.ts";

const EMBED = "/v1/embeddings";

test("a batch gives the same vectors as floats and as the SDK's base64", async () => {
  await using api = await startApi();
  api.service.facts.pooling = "mean";
  const body = { model: "any", input: ["ab", "c"], dimensions: 2 };
  const floats = await api.json(EMBED, body);
  expect(floats.data[0].embedding).toEqual([0.6, 0.8].map(Math.fround));
  expect(floats.usage.prompt_tokens).toBe(5);
  expect(await new OpenAI({ baseURL: `${api.url}/v1`, apiKey: "none" }).embeddings.create(body)).toEqual(floats);
});

test("an input that is too long is refused with the flag that cuts it, and that flag reports each cut", async () => {
  const input = ["short", "x".repeat(5000), "x".repeat(500_000)];
  await using strict = await startApi();
  await using api = await startApi({ truncateInputs: true });
  for (const { service } of [strict, api]) service.facts.pooling = "mean";
  for (const long of input.slice(1))
    expect((await strict.refusal(EMBED, { input: long })).message).toContain("--truncate-inputs");

  const warningOf = async (path, body) => (await api.post(path, body)).headers.get("x-engine-warning");
  expect(await warningOf(EMBED, { input })).toContain("2 inputs, to fit 4096 tokens");
  expect(api.service.embedded.map(({ length }) => length)).toEqual([6, 4096, 4096]);
  expect(await warningOf(EMBED, { input: "short" })).toBeNull();
  await api.refusal(EMBED, { input, truncate: false });
  api.service.facts.pooling = "rank";
  expect(await warningOf("/v1/rerank", { query: "q", documents: input })).toContain("2 inputs");
});

test("token ids are refused with both ways out", async () => {
  await using api = await startApi();
  for (const input of [[1, 2], [[1, 2]], ["a", [1]]]) {
    expect((await api.refusal(EMBED, { input })).message).toMatch(
      /check_embedding_ctx_length=False.*--embedding-token-ids/,
    );
  }
});

test("token ids declared to be the model's own are embedded as they are", async () => {
  await using api = await startApi({ embeddingTokenIds: "model" });
  api.service.facts.pooling = "mean";
  await api.json(EMBED, { input: [1, 2] });
  await api.json(EMBED, { input: [[3], "a"] });
  expect(api.service.embedded).toEqual([[1, 2], [3], [97, END]]);
});

test("reranking returns the best documents first", async () => {
  await using api = await startApi();
  api.service.facts.pooling = "rank";
  const body = { query: "q", documents: ["a", { text: "ccc" }, "bb"], top_n: 2, return_documents: true };
  expect((await api.json("/v1/rerank", body)).results).toMatchObject([
    { index: 1, document: { text: "ccc" } },
    { index: 2, document: { text: "bb" } },
  ]);
  expect(api.service.leases.size).toBe(0);
});

test("too many inputs, or a huge one, are refused before tokenizing", async () => {
  await using api = await startApi();
  const [many, huge] = [Array(LIMITS.embeddingInputs + 1).fill("a"), "a".repeat(200_000)];
  expect((await api.refusal(EMBED, { input: many })).message).toContain(`${LIMITS.embeddingInputs}`);
  expect((await api.refusal(EMBED, { input: ["a", huge] })).param).toBe("input[1]");
  expect((await api.refusal("/v1/rerank", { query: "q", documents: many })).param).toBe("documents");
  expect((await api.refusal("/v1/rerank", { query: "q", documents: [huge] })).param).toBe("documents[0]");
  expect((await api.refusal("/v1/rerank", { query: huge, documents: many.slice(1) })).param).toBe("query");
});
