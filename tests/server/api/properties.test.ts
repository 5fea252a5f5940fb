import { afterAll, expect, test } from "bun:test";
import Anthropic from "@anthropic-ai/sdk";
import fc from "fast-check";
import OpenAI from "openai";
import type { Input, ReplyEvent } from "../../../src/server/chat/types.ts";
import { call, finish, HELLO, startApi } from "./double.ts";
import { dataUrl, png } from "./images.ts";

const api = await startApi();
afterAll(api.stop);

const SEEDED = { seed: 20, numRuns: 100 };
const text = fc.string({
  unit: fc.oneof(
    fc.constantFrom("\n", "\r", '"', "\\", "\u2028"),
    fc.string({ unit: "binary", minLength: 1, maxLength: 1 }),
  ),
  minLength: 1,
});
const json = fc
  .dictionary(fc.constantFrom("a", "type", "é"), fc.jsonValue({ maxDepth: 2 }))
  .map((value) => JSON.stringify(value));

/** A question, a call with its reasoning and preamble, and the call's result. */
const round = fc.record({ question: text, reasoning: text, preamble: text, input: json, result: text });

test("one conversation translates alike from all three chat dialects", async () => {
  const property = fc.asyncProperty(text, fc.array(round, { minLength: 1, maxLength: 4 }), async (system, rounds) => {
    const chat = rounds.flatMap((one, id) => [
      { role: "user", content: one.question },
      {
        role: "assistant",
        content: one.preamble,
        reasoning_content: one.reasoning,
        tool_calls: [{ id: `${id}`, function: { name: "f", arguments: one.input } }],
      },
      { role: "tool", tool_call_id: `${id}`, content: one.result },
    ]);
    const responses = rounds.flatMap((one, id) => [
      { role: "user", content: one.question },
      { type: "reasoning", content: [{ type: "reasoning_text", text: one.reasoning }] },
      { role: "assistant", content: [{ type: "output_text", text: one.preamble }] },
      { type: "function_call", call_id: `${id}`, name: "f", arguments: one.input },
      { type: "function_call_output", call_id: `${id}`, output: one.result },
    ]);
    const anthropic = rounds.flatMap((one, id) => [
      { role: "user", content: one.question },
      {
        role: "assistant",
        content: [
          { type: "thinking", thinking: one.reasoning },
          { type: "text", text: one.preamble },
          { type: "tool_use", id: `${id}`, name: "f", input: JSON.parse(one.input) },
        ],
      },
      { role: "user", content: [{ type: "tool_result", tool_use_id: `${id}`, content: one.result }] },
    ]);
    const inputOf = async (path: string, body: object): Promise<Input | undefined> => ({
      ...(await api.translate(path, body))?.input,
      origins: undefined,
    });
    const expected = await inputOf("/v1/chat/completions", {
      messages: [{ role: "system", content: system }, ...chat],
    });
    expect(expected).toHaveProperty("messages.length", 1 + 3 * rounds.length);
    expect(await inputOf("/v1/responses", { instructions: system, input: responses })).toEqual(expected);
    // Anthropic's dialect reasons only when it is asked to, and outside engines are told that it was.
    expect(await inputOf("/v1/messages", { system, messages: anthropic, thinking: { type: "adaptive" } })).toEqual({
      ...expected,
      reasoning: { ...expected.reasoning, asked: true },
    });
  });
  await fc.assert(property, SEEDED);
});

test("whatever the model writes, each SDK reads it back from a stream", async () => {
  const openai = new OpenAI({ baseURL: `${api.url}/v1`, apiKey: "none" });
  const anthropic = new Anthropic({ baseURL: api.url, apiKey: "none" });
  const body = { ...HELLO, model: "any", max_tokens: 9 };
  const property = fc.asyncProperty(fc.array(text), fc.array(json, { maxLength: 3 }), async (pieces, calls) => {
    api.service.script = () => [
      ...pieces.map((piece): ReplyEvent => ({ type: "content", text: piece })),
      ...calls.flatMap((input, index) => call(index, "f", input)),
      finish(),
    ];
    const expected = [pieces.join(""), calls];
    const [{ message }] = (await openai.chat.completions.stream(body).finalChatCompletion()).choices;
    expect([message.content ?? "", (message.tool_calls ?? []).map((one) => one.function.arguments)]).toEqual(expected);
    const { output, output_text } = await openai.responses.stream({ input: "Hello" }).finalResponse();
    expect([output_text, output.flatMap((item) => item.arguments ?? [])]).toEqual(expected);
    const { content } = await anthropic.messages.stream(body).finalMessage();
    expect(content.map((block) => block.text ?? "").join("")).toBe(pieces.join(""));
    expect(content.filter(({ type }) => type === "tool_use")).toHaveLength(calls.length);
  });
  await fc.assert(property, SEEDED);
});

const IMAGE = dataUrl(png(1, 1));
const SAMPLING = {
  model: "a",
  seed: 1,
  stop: ["a"],
  logit_bias: [[1, 2]],
  n: 2,
  max_tokens: 3,
  stream: false,
  json_schema: {},
};
const VALID = {
  "/v1/chat/completions": {
    ...SAMPLING,
    messages: [
      { role: "user", content: [{ type: "image_url", image_url: { url: IMAGE } }] },
      { role: "assistant", tool_calls: [{ id: "1", function: { name: "f", arguments: "{}" } }] },
    ],
    tools: [{ type: "function", function: { name: "f", parameters: {} } }],
    tool_choice: { function: { name: "f" } },
  },
  "/v1/completions": { ...SAMPLING, prompt: [[1, "a"]], echo: true, response_format: { type: "json_object" } },
  "/v1/responses": {
    input: [
      { role: "user", content: [{ type: "input_image", image_url: IMAGE }] },
      { type: "reasoning", summary: [{ text: "a" }] },
    ],
    tools: [{ type: "namespace", name: "n", tools: [{ type: "function", name: "f" }] }],
    text: { format: { type: "json_schema", schema: {} } },
  },
  "/v1/messages": {
    system: [{ type: "text", text: "a" }],
    messages: [
      {
        role: "user",
        content: [
          { type: "tool_result", tool_use_id: "1", content: [{ type: "image", source: { type: "url", url: IMAGE } }] },
        ],
      },
    ],
    tool_choice: { type: "tool", name: "f" },
    thinking: { type: "enabled", budget_tokens: 1 },
  },
  "/infill": { ...SAMPLING, input_prefix: "a", input_suffix: "b", input_extra: [{ text: "c" }] },
  "/detokenize": { tokens: [1, 2] },
};

/** Every copy of a value in which one place holds `replacement` instead. */
function mutations(value: unknown, replacement: unknown): unknown[] {
  if (typeof value !== "object" || value === null) return [replacement];
  const inner = Object.entries(value).flatMap(([key, child]) =>
    mutations(child, replacement).map((changed) => Object.assign(structuredClone(value), { [key]: changed })),
  );
  return [replacement, ...inner];
}

test.each(Object.entries(VALID))("a wrong value anywhere in a request to %s is never a 500", async (path, valid) => {
  api.service.script = () => [finish()];
  expect((await api.post(path, valid)).status).toBe(200);
  const odd = fc.oneof(
    fc.constantFrom(null, undefined, -1, 0.5, 1e300, "", [], {}, [null], true),
    fc.jsonValue({ maxDepth: 1 }),
  );
  const property = fc.asyncProperty(odd, async (replacement) => {
    for (const body of mutations(valid, replacement)) {
      const response = await api.post(path, body);
      expect(`${response.status} ${await response.text()}`).toMatch(/^(?:200|400 .*"message":"\S)/);
    }
  });
  await fc.assert(property, { ...SEEDED, numRuns: 30 });
});
