import { afterAll, afterEach, describe, expect, test } from "bun:test";
import Anthropic from "@anthropic-ai/sdk";
import fc from "fast-check";
import OpenAI from "openai";
import { GENERATED } from "../server/chat/generated-schemas.ts";
import { startServer } from "../support/engine.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { careless, checked } from "./schema-generators.ts";

const RUNS = { seed: Number(process.env.SEED ?? 16), numRuns: Number(process.env.RUNS ?? 100) };
const controlTokens = ["<think>", "</think>", "<tool_call>", "</tool_call>"];
const model = await syntheticModel("dense", { template: "Qwen-Qwen3-0.6B", controlTokens });
const server = await startServer(["-m", model, "-c", "8192", "--reasoning-budget", "0"]);
afterAll(server.stop);
afterEach(async () => {
  expect(await server.metric("engine_worker_restarts_total")).toBe(0);
});

const messages = [{ role: "user" as const, content: "Go." }];
const biased = (characters: string, bias: number) => [...characters].map((each) => [each.charCodeAt(0), bias]);
const NO_PADDING = biased(" \t\n", -30);
const range = (length: number) => Array.from({ length }, (_, index) => index);

async function complete(json_schema: unknown, more?: object): Promise<string> {
  const body = { prompt: "Go.", json_schema, n_predict: 3000, seed: 1, logit_bias: NO_PADDING, ...more };
  return (await server.json("/completion", body)).content;
}

test("the reply to a generated schema fits it", async () => {
  const property = fc.asyncProperty(checked, fc.nat(), async ({ schema, fits }, seed) => {
    expect(JSON.parse(await complete(schema, { seed }))).toSatisfy(fits);
  });
  await fc.assert(property, { ...RUNS, endOnFailure: true });
});

test("a careless schema gets a reply or a 400, as a format and in a tool", async () => {
  const property = fc.asyncProperty(careless, async (schema) => {
    const format = await server.post("/completion", { prompt: "Go.", json_schema: schema, n_predict: 12 });
    const tools = [{ function: { name: "act", parameters: schema } }];
    const tool = await server.post("/v1/chat/completions", {
      messages,
      tools,
      tool_choice: "required",
      max_tokens: 40,
    });
    for (const response of [format, tool]) expect(`${response.status} ${await response.text()}`).toMatch(/^[24]00/);
  });
  await fc.assert(property, { ...RUNS, endOnFailure: true });
});

test("long runs are tokenized whole by a pre-tokenizer that llama.cpp leaves to std::regex", async () => {
  await using other = await startServer([
    "-m",
    await syntheticModel("dense", { vocabulary: "deepseek-llm" }),
    "-c",
    "256",
  ]);
  const unit = fc.string({ unit: fc.constantFrom(..."aA1 \n.'é日😀"), minLength: 1, maxLength: 2 });
  const runs = fc.array(fc.tuple(unit, fc.integer({ min: 15_000, max: 50_000 })), { minLength: 1, maxLength: 2 });
  const property = fc.asyncProperty(runs, async (given) => {
    const content = given.map(([text, count]) => text.repeat(count)).join("");
    const { tokens } = await other.json("/tokenize", { content });
    expect((await other.json("/detokenize", { tokens })).content === content).toBe(true);
  });
  await fc.assert(property, { ...RUNS, numRuns: RUNS.numRuns / 5, endOnFailure: true });
  expect(await other.metric("engine_worker_restarts_total")).toBe(0);
});

test.each(Object.keys(GENERATED))("a tool with %s is called", async (shape) => {
  const tools = [{ function: { name: "act", parameters: GENERATED[shape] } }];
  const logit_bias = [...NO_PADDING, ...biased('"]}', 30)];
  const body = { messages, tools, tool_choice: tools[0], logit_bias, max_tokens: 400, seed: 1 };
  const [{ message }] = (await server.json("/v1/chat/completions", body)).choices;
  expect(JSON.parse(message.tool_calls[0].function.arguments)).toBeObject();
});

test.each([
  ['{"type": "integer", "maximum": 9223372036854775807}', /^-?\d+$/],
  [
    '{"type": "integer", "minimum": 1234567890123456788, "exclusiveMaximum": 1234567890123456789}',
    /^1234567890123456788$/,
  ],
  ['{"enum": [1234567890123456789]}', /^1234567890123456789$/],
  ['{"const": 123456789012345678901234567890}', /^123456789012345678901234567890$/],
  ['{"properties": {"10": {"const": 1.5}, "2": {"const": 2}}, "required": ["2", "10"]}', /^\{"10":1.50*,"2":2\}$/],
])("the reply to %s matches %p", async (schema, expected) => {
  const body = `{"prompt": "Go.", "json_schema": ${schema}, "logit_bias": ${JSON.stringify(NO_PADDING)}}`;
  const response = await fetch(`${server.url}/completion`, { method: "POST", body });
  expect((await response.json()).content).toMatch(expected);
});

test("an integer may have the 20 digits of a 64-bit id", async () => {
  const more = { logit_bias: biased("7", 100), n_predict: 20 };
  expect(await complete({ type: "integer" }, more)).toBe("7".repeat(20));
});

test("an optional property may come where it is listed, before a required one", async () => {
  const schema = { properties: { a: { const: 1 }, b: { const: 2 } }, required: ["b"] };
  expect(await complete(schema, { logit_bias: [...NO_PADDING, ...biased("a", 100)] })).toBe('{"a":1,"b":2}');
});

const openai = new OpenAI({ baseURL: `${server.url}/v1`, apiKey: "none", maxRetries: 0 });

describe("a finished reply that does not fit", () => {
  // No grammar can know that an item has come before.
  const schema = { type: "array", items: { const: 1 }, minItems: 2, maxItems: 2, uniqueItems: true };
  const response_format = { type: "json_schema" as const, json_schema: { name: "pair", schema } };
  const body = { model: "any", messages, response_format, max_tokens: 400 };

  const ask = async (more?: object) => openai.chat.completions.create({ ...body, ...more });

  test("is an error that names the keyword, streamed or not", async () => {
    const message = expect.stringContaining("does not fit the schema: at #, uniqueItems");
    await expect(ask()).rejects.toMatchObject({ status: 500, message });
    const stream = await openai.chat.completions.create({ ...body, stream: true });
    await expect(Array.fromAsync(stream)).rejects.toMatchObject({ message });
  });

  test("is an error if a stop string ended it, and is returned if the limit of tokens did", async () => {
    await expect(ask({ stop: "," })).rejects.toThrow("a stop string ended");
    const { choices } = await ask({ max_tokens: 2 });
    expect(choices[0].finish_reason).toBe("length");
  });
});

test("a schema that no value fits is refused", async () => {
  const json_schema = { type: "integer", minimum: 3, maximum: 2 };
  const response = await server.post("/completion", { prompt: "Go.", json_schema });
  expect(`${response.status} ${await response.text()}`).toMatch(/^400.*the schema cannot be enforced.*minimum/);
});

test("a custom tool's input matches its grammar, and a broken grammar is refused", async () => {
  const call = async (syntax: "lark" | "regex", definition: string) => {
    const tools = [{ type: "custom" as const, name: "say", format: { type: "grammar" as const, syntax, definition } }];
    const body = { model: "any", input: "Go.", tools, tool_choice: tools[0], max_output_tokens: 600 };
    return (await openai.responses.create({ ...body, seed: 1, logit_bias: NO_PADDING })).output.at(-1);
  };
  const lark = 'start: "+" /[a-c]{2}/ LF "\\"end\\""\n%import common.LF';
  expect(await call("lark", lark)).toMatchObject({ input: expect.stringMatching(/^\+[a-c]{2}\n"end"$/) });
  expect(await call("regex", "[0-9]/[0-9]")).toMatchObject({ input: expect.stringMatching(/^\d\/\d$/) });
  await expect(call("lark", "start: absent")).rejects.toMatchObject({ status: 400, param: "tools" });
});

test("an enum of 30,000 values holds", async () => {
  const values = range(30_000).map((index) => `${String.fromCodePoint(0x4e00 + (index % 3000))}${index}`);
  expect(values).toContain(JSON.parse(await complete({ enum: values })));
});

test.each([128, 260, 2600])("an object with %d optional properties holds", async (size) => {
  const properties = Object.fromEntries(range(size).map((index) => [`p${index}`, { const: index }]));
  const reply = await complete({ properties }, { logit_bias: [...biased("}", 50), ...biased('"', 90), ...NO_PADDING] });
  expect(reply).toMatch(/^\{"p(\d+)":\1\}$/);
});

test("loading a deferred tool keeps the prompt so far in the cache, and the tool can be called", async () => {
  const client = new Anthropic({ baseURL: server.url, apiKey: "none", maxRetries: 0 });
  const input_schema = { type: "object" as const, properties: {} };
  const search = { name: "ToolSearch", input_schema };
  const first = await client.messages.create({ model: "any", max_tokens: 1, tools: [search], messages });
  const second = await client.messages.create({
    model: "any",
    max_tokens: 300,
    tools: [{ name: "later", input_schema, defer_loading: true }, search],
    tool_choice: { type: "tool", name: "later" },
    messages: [
      ...messages,
      { role: "assistant", content: [{ type: "tool_use", id: "a", name: "ToolSearch", input: {} }] },
      {
        role: "user",
        content: [{ type: "tool_result", tool_use_id: "a", content: [{ type: "tool_reference", tool_name: "later" }] }],
      },
    ],
  });
  // The empty block of reasoning that ends a prompt is not kept in the history.
  expect(
    first.usage.input_tokens + first.usage.cache_read_input_tokens - second.usage.cache_read_input_tokens,
  ).toBeLessThan(8);
  expect(second.content.at(-1)).toMatchObject({ type: "tool_use", name: "later" });
});
