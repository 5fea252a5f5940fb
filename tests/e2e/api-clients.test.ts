import { afterAll, describe, expect, test } from "bun:test";
import Anthropic from "@anthropic-ai/sdk";
import { jsonSchemaOutputFormat } from "@anthropic-ai/sdk/helpers/json-schema";
import { LIMITS } from "../../src/server/api/limits.ts";
import { eventsOf } from "../server/api/double.ts";
import { dataUrl, png } from "../server/api/images.ts";
import { startServer, until } from "../support/engine.ts";
import { realModel } from "../support/real-models.ts";

const CONTEXT = 2048;
const { path } = await realModel("chat", "Q8_0");
const server = await startServer(["-m", path, "--device", "cpu", "-c", `${CONTEXT}`, "-np", "4", "--alias", "small"]);
afterAll(server.stop);

const { openai } = server;
const anthropic = new Anthropic({ baseURL: server.url, apiKey: "none", maxRetries: 0 });
const user = (content: string) => ({ role: "user" as const, content });
const GREEDY = { model: "any", temperature: 0 };
const QUESTION = "What is the capital of France?";
const FRANCE = { ...GREEDY, messages: [user(QUESTION)], max_tokens: 12 };

describe("answers", () => {
  test("the capital of France is Paris", async () => {
    const reply = await openai.chat.completions.create(FRANCE);
    expect(reply.choices[0]?.message.content).toContain("Paris");
    expect(reply.model).toBe("small");
  });

  test("eight questions at once on four slots each get their own answer", async () => {
    const capitals = { France: "Paris", Japan: "Tokyo", Italy: "Rome", Germany: "Berlin" };
    const asked = [...Object.entries(capitals), ...Object.entries(capitals)];
    const answers = asked.map(([country]) =>
      openai.chat.completions
        .stream({ ...FRANCE, messages: [user(`What is the capital of ${country}?`)] })
        .finalContent(),
    );
    expect(await Promise.all(answers)).toEqual(asked.map(([, capital]) => expect.stringContaining(capital)));
  });

  test("every chat dialect gives the same answer and counts the same prompt", async () => {
    const chat = await openai.chat.completions.create(FRANCE);
    const response = await openai.responses
      .stream({ ...GREEDY, input: QUESTION, max_output_tokens: 12 })
      .finalResponse();
    const message = await anthropic.messages.stream(FRANCE).finalText();
    const counted = await anthropic.messages.countTokens({ model: "any", messages: FRANCE.messages });
    const text = chat.choices[0]?.message.content;
    expect([response.output_text, message]).toEqual([text, text]);
    expect([response.usage?.input_tokens, counted.input_tokens]).toEqual(Array(2).fill(chat.usage?.prompt_tokens));
  });

  test("a seeded stream equals the whole reply, log-probabilities included", async () => {
    const body = {
      model: "any",
      messages: [user("Tell a story.")],
      max_tokens: 16,
      seed: 3,
      logprobs: true,
      top_logprobs: 2,
      cache_prompt: false,
    };
    const whole = await openai.chat.completions.create(body);
    const streamed = await openai.chat.completions.stream(body).finalChatCompletion();
    expect(whole.choices[0]?.logprobs?.content).toHaveLength(16);
    expect(streamed.choices).toMatchObject(whole.choices);
  });

  test("a character or a stop string that spans tokens streams as it comes whole", async () => {
    const body = {
      prompt: "Say:",
      grammar: 'root ::= "🦊 naïve 狐 one two three"',
      stop: ["e tw"],
      temperature: 0,
      max_tokens: 40,
    };
    const events = eventsOf(await (await server.post("/v1/completions", { ...body, stream: true })).text());
    expect(events.map(({ choices }) => choices[0].text).join("")).toBe("🦊 naïve 狐 on");
    expect((await server.json("/v1/completions", body)).choices).toMatchObject([
      { text: "🦊 naïve 狐 on", finish_reason: "stop" },
    ]);
  });

  test("n choices differ", async () => {
    const { choices, usage } = await openai.completions.create({
      model: "any",
      prompt: "Once",
      n: 3,
      seed: 1,
      temperature: 1.5,
      ignore_eos: true,
      max_tokens: 4,
    });
    expect(new Set(choices.map(({ text }) => text)).size).toBe(3);
    expect(usage).toMatchObject({ prompt_tokens: 1, completion_tokens: 12 });
  });

  test("a rendered and tokenized prompt continues as its conversation does, from the cache", async () => {
    const chat = await openai.chat.completions.create(FRANCE);
    const { prompt } = await server.json("/apply-template", FRANCE);
    const { tokens } = await server.json("/tokenize", { content: prompt });
    expect(await server.json("/detokenize", { tokens })).toEqual({ content: prompt });
    expect(await server.json("/completion", { prompt: tokens, temperature: 0, n_predict: 12 })).toMatchObject({
      content: chat.choices[0]?.message.content,
      timings: { cache_n: tokens.length - 1, prompt_n: 1 },
    });
  });

  test("a logit bias picks the token", async () => {
    const { tokens } = await server.json("/tokenize", { content: " cat" });
    const reply = await openai.completions.create({
      ...GREEDY,
      prompt: "One",
      max_tokens: 2,
      logit_bias: { [tokens[0]]: 100 },
    });
    expect(reply.choices[0]?.text).toBe(" cat cat");
  });
});

describe("tools and schemas", () => {
  // So small a model needs the grammar to make its choices for it.
  const schema = {
    type: "object" as const,
    properties: { city: { enum: ["Paris"] } },
    required: ["city"],
    additionalProperties: false,
  };
  const weather = { name: "weather", parameters: schema, strict: true };
  const asking = user("What is the weather in Paris?");
  const RESULT = "It is sunny in Paris, and 23 degrees.";
  const USES_RESULT = /sunny|23/;

  test("chat completions make a round trip through parse and stream", async () => {
    const body = {
      ...GREEDY,
      max_tokens: 60,
      messages: [asking],
      tools: [{ type: "function" as const, function: weather }],
    };
    const forced = { ...body, tool_choice: { type: "function" as const, function: { name: "weather" } } };
    const { completions } = openai.chat;
    const [parsed] = (await completions.parse(forced)).choices;
    const [streamed] = (await completions.stream(forced).finalChatCompletion()).choices;
    const call = {
      finish_reason: "tool_calls",
      message: { tool_calls: [{ function: { name: "weather", parsed_arguments: { city: "Paris" } } }] },
    };
    expect([parsed, streamed]).toMatchObject([call, call]);
    const result = { role: "tool" as const, tool_call_id: streamed.message.tool_calls[0].id, content: RESULT };
    const next = completions.stream({
      ...body,
      max_tokens: 30,
      tool_choice: "none",
      messages: [asking, streamed.message, result],
    });
    expect(await next.finalContent()).toMatch(USES_RESULT);
  });

  test("responses make a round trip through parse, stream and the store", async () => {
    const body = { ...GREEDY, max_output_tokens: 60, tools: [{ type: "function" as const, ...weather }] };
    const forced = { ...body, input: [asking], tool_choice: { type: "function" as const, name: "weather" } };
    const parsed = await openai.responses.parse(forced);
    const streamed = await openai.responses.stream(forced).finalResponse();
    const call = { type: "function_call", name: "weather", parsed_arguments: { city: "Paris" } };
    expect([parsed.output.at(-1), streamed.output.at(-1)]).toMatchObject([call, call]);
    const input = [{ type: "function_call_output" as const, call_id: streamed.output.at(-1).call_id, output: RESULT }];
    const next = await openai.responses.create({
      ...body,
      max_output_tokens: 30,
      tool_choice: "none",
      previous_response_id: streamed.id,
      input,
    });
    expect(next.output_text).toMatch(USES_RESULT);
  });

  test("messages make a round trip through parse and stream", async () => {
    const body = { ...GREEDY, max_tokens: 60, messages: [asking], tools: [{ name: "weather", input_schema: schema }] };
    const forced = { ...body, tool_choice: { type: "tool" as const, name: "weather" } };
    const parsed = await anthropic.messages.parse(forced);
    const { content } = await anthropic.messages.stream(forced).finalMessage();
    const call = { type: "tool_use", name: "weather", input: { city: "Paris" } };
    expect([parsed.stop_reason, parsed.content.at(-1), content.at(-1)]).toMatchObject(["tool_use", call, call]);
    const result = { type: "tool_result" as const, tool_use_id: content.at(-1).id, content: RESULT };
    const messages = [asking, { role: "assistant" as const, content }, { role: "user" as const, content: [result] }];
    const next = anthropic.messages.stream({ ...body, max_tokens: 30, tool_choice: { type: "none" }, messages });
    expect(await next.finalText()).toMatch(USES_RESULT);
  });

  test("each SDK parses a reply held to a schema", async () => {
    const format = { type: "json_schema" as const, name: "place", schema };
    const chat = await openai.chat.completions.parse({
      ...FRANCE,
      max_tokens: 40,
      response_format: { type: "json_schema", json_schema: format },
    });
    const response = await openai.responses.parse({
      ...GREEDY,
      input: QUESTION,
      max_output_tokens: 40,
      text: { format },
    });
    const message = await anthropic.messages.parse({
      ...FRANCE,
      max_tokens: 40,
      output_config: { format: jsonSchemaOutputFormat(schema, { transform: false }) },
    });
    expect([chat.choices[0]?.message.parsed, response.output_parsed, message.parsed_output]).toEqual(
      Array(3).fill({ city: "Paris" }),
    );
  });
});

describe("bad requests", () => {
  const image = { type: "image_url", image_url: { url: dataUrl(png(2, 2)) } };
  test.each([
    ["/v1/completions", { prompt: [1, 9_999_999] }, "prompt"],
    ["/v1/completions", { prompt: "" }, "prompt"],
    ["/v1/completions", { prompt: "a", logit_bias: { 9999999: 1 } }, "logit_bias"],
    ["/v1/completions", { prompt: "a", grammar: "root ::= (" }, "grammar"],
    ["/v1/chat/completions", { ...FRANCE, json_schema: { $ref: "#/nowhere" } }, "schema"],
    ["/v1/chat/completions", { ...FRANCE, tool_choice: "required" }, "tool_choice"],
    ["/v1/chat/completions", { messages: [{ role: "user", content: [image] }] }, "--mmproj"],
    ["/v1/embeddings", { input: "a" }, "--embeddings"],
  ])("%s refuses %j with a 400 that says %s", async (route, body, named) => {
    const response = await server.post(route, { max_tokens: 1, ...body, stream: true });
    expect([response.status, await response.text()]).toEqual([400, expect.stringContaining(named)]);
  });

  test("a prompt past the context is an overflow, and a huge one is not even tokenized", async () => {
    const errorOf = async (prompt: string) => (await (await server.post("/v1/completions", { prompt })).json()).error;
    const overflow = {
      code: "context_length_exceeded",
      message: expect.stringContaining("exceeds the available context size"),
    };
    expect(await errorOf("cat ".repeat(CONTEXT))).toMatchObject(overflow);
    expect((await errorOf("cat ".repeat(CONTEXT * LIMITS.charactersPerContextToken * 2))).message).toMatch(
      /far exceeds/,
    );
  });
});

describe("the server's state", () => {
  test("a client that leaves frees its slot long before its reply would end", async () => {
    const client = new AbortController();
    const before = await server.metric("llamacpp:n_decode_total");
    const body = { prompt: "Once", ignore_eos: true, stream: true, max_tokens: 32000 };
    const response = await server.post("/v1/completions", body, { signal: client.signal });
    expect(response.headers.get("x-engine-route")).toContain('device="CPU"');
    const busy = async () => (await (await fetch(`${server.url}/slots`)).json()).some((slot) => slot.is_processing);
    await until(busy);
    client.abort();
    await until(async () => !(await busy()));
    expect((await server.metric("llamacpp:n_decode_total")) - before).toBeLessThan(CONTEXT / 8);
  });

  test("erasing a slot forgets cached prompts", async () => {
    await openai.chat.completions.create(FRANCE);
    expect((await server.json("/slots/0?action=erase", {})).n_erased).toBeGreaterThan(0);
    expect((await openai.chat.completions.create(FRANCE)).usage?.prompt_tokens_details?.cached_tokens).toBe(0);
  });

  test("prompts and replies stay out of the log", async () => {
    await openai.chat.completions.create(FRANCE);
    expect(server.log()).not.toMatch(/France|Paris/);
  });
});
