import { expect, test } from "bun:test";
import { join } from "node:path";
import { eventsOf } from "../server/api/double.ts";
import { scratchFolder, startServer, until } from "../support/engine.ts";
import { realModel } from "../support/real-models.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { cacheFolder } from "../worker/cache/folder.ts";

const ask = (content: string) => ({ messages: [{ role: "user", content }] });

test("the server's grammar, schema, stop string and system prompt hold where a request has none", async () => {
  const model = await syntheticModel("dense");
  const file = join(scratchFolder(), "reply.gbnf");
  await Bun.write(file, '\ufeffroot ::= "yes" tail\r\n\r\ntail ::= "; no"\r\n');
  await using server = await startServer(["-m", model, "--grammar-file", file, "-r", ";", "-sys", "Be brief"]);
  const said = async (more = {}) =>
    (await server.json("/v1/chat/completions", { ...ask("Hi"), ...more })).choices[0].message.content;
  expect([await said(), await said({ stop: "o" }), await said({ json_schema: { const: 7 } })]).toEqual([
    "yes",
    "yes; n",
    "7",
  ]);
  expect((await server.json("/apply-template", ask("Hi"))).prompt).toContain("Be brief");

  await using other = await startServer(["-m", model, "-j", '{"const": 12345678901234567891}']);
  expect((await other.json("/completion", { prompt: "a" })).content.trim()).toBe("12345678901234567891");
});

test.each(["dense", "hybrid"])(
  "--context-shift lets a reply on a %s model outgrow the context, under its grammar",
  async (shape) => {
    await using server = await startServer([
      "-m",
      await syntheticModel(shape),
      "-c",
      "256",
      "--context-shift",
      "--keep",
      "8",
    ]);
    const reply = await server.json("/completion", {
      prompt: "a".repeat(200),
      grammar: 'root ::= [a-z]{500} "!"',
      temperature: 0,
    });
    expect(reply).toMatchObject({ content: expect.stringMatching(/^[a-z]{500}!$/), truncated: true, stop_type: "eos" });
    expect((await server.json("/completion", { prompt: "a", ignore_eos: true })).tokens_predicted).toBe(2560);
  },
);

test("--override-kv changes the model, and its cached prompts are not another's", async () => {
  const model = await syntheticModel("dense");
  const { env } = cacheFolder();
  const replies = [];
  for (const flags of [[], ["--override-kv", "qwen3.rope.freq_base=float:50,qwen3.context_length=int:2000"]]) {
    await using server = await startServer(["-m", model, "--cache-disk", "64", "-c", "2048", ...flags], { env });
    const { content, tokens_cached } = await server.json("/completion", {
      prompt: "The sea. ".repeat(150),
      n_predict: 24,
      temperature: 0,
    });
    replies.push({ content, tokens_cached, context: (await server.openai.models.list()).data[0].context_length });
  }
  expect(replies[1]).toEqual({
    content: expect.not.stringContaining(replies[0].content),
    tokens_cached: 0,
    context: 2000,
  });
});

test("a stream reports its prompt's progress, and a request for no tokens fills the cache", async () => {
  await using server = await startServer(["-m", await syntheticModel("dense"), "-b", "64", "-c", "1024"]);
  expect((await server.json("/completion", { prompt: "a".repeat(100), n_predict: 0 })).content).toBe("");
  const body = { prompt: "a".repeat(300), n_predict: 3, stream: true, return_progress: true, timings_per_token: true };
  const events = eventsOf(await (await server.post("/completion", body)).text());
  const progress = events.flatMap((event) => event.prompt_progress ?? []);
  const processed = progress.map((each) => each.processed);
  expect(processed).toEqual([...new Set(processed)].sort((a, b) => a - b));
  expect([processed[0], processed.at(-1), progress[0].total]).toEqual([100, 300, 300]);
  expect(events.every(({ timings }) => timings.predicted_n <= 3)).toBe(true);
  expect(await server.metric("llamacpp:prompt_tokens_cached_total")).toBe(100);
  expect(await server.metric("llamacpp:n_tokens_max")).toBe(303);
});

test("llama.vim's request and OpenAI's suffix fill a gap", async () => {
  await using server = await startServer([
    "-m",
    await syntheticModel("dense", { vocabulary: "qwen2" }),
    "--override-kv",
    "tokenizer.ggml.fim_pre_token_id=int:151659,tokenizer.ggml.fim_mid_token_id=int:151660,tokenizer.ggml.fim_suf_token_id=int:151661",
  ]);
  const gap = { input_prefix: "a = ", input_suffix: "\nb = 2", temperature: 0, n_predict: 8 };
  const filled = await server.json("/infill", gap);
  const { choices } = await server.openai.completions.create({
    model: "",
    prompt: "a = ",
    suffix: "\nb = 2",
    temperature: 0,
    max_tokens: 8,
  });
  expect(choices[0].text).toBe(filled.content);

  const vim = {
    samplers: ["top_k", "top_p", "infill"],
    t_max_predict_ms: 0.001,
    response_fields: ["content", "stop_type"],
  };
  const timed = await server.json("/infill", {
    ...gap,
    ...vim,
    samplers: ["top_k"],
    n_predict: 64,
    grammar: 'root ::= "1 + 1 + 1\\n" [a-z]{60}',
  });
  expect(timed).toEqual({ content: "1 + 1 + 1\n", stop_type: "limit" });
  expect(Object.keys(await server.json("/infill", { ...gap, ...vim }))).toEqual(["content", "stop_type"]);
});

test("without pooling there is a vector for each token, whose mean is the pooled one", async () => {
  const { path } = await realModel("embedding");
  await using bare = await startServer(["-m", path, "--embeddings", "--pooling", "none"]);
  await using pooled = await startServer(["-m", path, "--embeddings"]);
  const [, { embedding: rows }] = await bare.json("/embedding", { content: ["a", "hello hello hello"] });
  const [
    {
      embedding: [mean],
    },
  ] = await pooled.json("/embeddings", { input: "hello hello hello", embd_normalize: -1 });
  expect(rows).toHaveLength(5);
  for (const at of [0, 100, 383]) expect(rows.reduce((sum, row) => sum + row[at], 0) / 5).toBeCloseTo(mean[at], 2);
  expect((await bare.post("/v1/embeddings", { input: "a" })).status).toBe(400);

  const vector = async (input: string, more = {}) =>
    (await pooled.json("/v1/embeddings", { input, ...more })).data[0].embedding;
  const long = `${"cat ".repeat(600)}${"dog ".repeat(60_000)}`;
  expect((await pooled.post("/v1/embeddings", { input: long })).status).toBe(400);
  expect(await vector(long, { truncate_prompt_tokens: 5 })).toEqual(await vector("cat cat cat"));
  expect(await vector(long, { truncate: true, truncation_direction: "Left" })).toEqual(
    await vector("dog ".repeat(510)),
  );
});

test("rerank answers TEI's and Cohere's clients, and cuts documents for them", async () => {
  await using server = await startServer(["-m", (await realModel("reranker")).path, "--reranking"]);
  const query = "What is the capital of France?";
  const texts = ["Cats sleep a lot.", `Paris is the capital of France. ${"It is old. ".repeat(400)}`];
  expect((await server.post("/rerank", { query, texts })).status).toBe(400);
  const ranked = await server.json("/rerank", { query, texts, truncate: true, return_text: true });
  expect(ranked).toMatchObject([{ index: 1, text: texts[1] }, { index: 0 }]);
  const { results } = await server.json("/v2/rerank", { model: "rerank-v3.5", query, documents: texts, top_n: 1 });
  expect(results).toEqual([{ index: 1, relevance_score: expect.closeTo(1 / (1 + Math.exp(-ranked[0].score)), 3) }]);
});

test("a stored response can be got, counted and deleted, and each request has a line without its text", async () => {
  await using server = await startServer(["-m", await syntheticModel("dense"), "-c", "256"]);
  const { responses } = server.openai;
  const made = await responses.create({ model: "", input: "SECRET", max_output_tokens: 4 });
  expect(await responses.retrieve(made.id)).toEqual(made);
  expect((await responses.inputTokens.count({ input: "SECRET" })).input_tokens).toBe(made.usage.input_tokens);
  await responses.delete(made.id);
  expect(await responses.retrieve(made.id).catch(String)).toContain("404");
  const { error } = await (await server.post("/v1/chat/completions", ask("SECRET".repeat(50)))).json();
  expect(error).toMatchObject({ code: "context_length_exceeded", n_ctx: 256, n_prompt_tokens: expect.any(Number) });
  await server.post("/completion", { prompt: "a", logit_bias: { SECRET: "x" } });

  await until(() => server.log().includes("/completion 400"));
  expect(server.log().match(/(?<=Z )[A-Z]+ \/.*/g)).toEqual([
    expect.stringMatching(/^POST \/v1\/responses 200: dense, \d+ tokens in, 4 out, [\d.]+ tok\/s, \d+ ms, id req_\w+$/),
    expect.stringContaining("POST /v1/responses/input_tokens 200"),
    expect.stringContaining("DELETE /v1/responses/:id 200"),
    expect.stringContaining("GET /v1/responses/:id 404: not_found"),
    expect.stringContaining("POST /v1/chat/completions 400: dense, overflow"),
    expect.stringContaining("POST /completion 400: invalid logit_bias"),
  ]);
  expect(server.log()).not.toContain("SECRET");
});
