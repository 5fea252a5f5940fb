import { expect, spyOn, test } from "bun:test";
import Anthropic from "@anthropic-ai/sdk";
import { RequestError } from "../../../src/common/support/errors.ts";
import { log } from "../../../src/common/support/log.ts";
import { call, finish, HELLO, overflow, say, startApi } from "./double.ts";
import { png } from "./images.ts";

const PATH = "/v1/messages";
const BODY = { ...HELLO, model: "any", max_tokens: 64 };
const client = (url: string) => new Anthropic({ baseURL: url, apiKey: "none", maxRetries: 0 });

test("the SDK assembles from a stream the message that comes whole", async () => {
  await using api = await startApi();
  api.service.script = () => [
    { type: "reasoning", text: "Hm" },
    { type: "reasoning", text: "m" },
    ...say("On it"),
    ...call(0, "weather", '{"city":"Paris"}'),
    ...call(1, "time", "{}"),
    finish({ reason: "tool_calls" }),
  ];
  const expected = {
    content: [
      { type: "thinking", thinking: "Hmm" },
      { type: "text", text: "On it" },
      { type: "tool_use", id: "call_0", name: "weather", input: { city: "Paris" } },
      { type: "tool_use", id: "call_1", name: "time", input: {} },
    ],
    stop_reason: "tool_use",
    usage: { input_tokens: 6, cache_read_input_tokens: 4, output_tokens: 5 },
  };
  expect(await client(api.url).messages.create(BODY)).toMatchObject(expected);
  expect(await client(api.url).messages.stream(BODY).finalMessage()).toMatchObject(expected);
});

test("a stop sequence is passed on and reported", async () => {
  await using api = await startApi();
  api.service.script = ({ stop = [] }) => [finish({ reason: "stop_string", stop: stop.join() })];
  expect(await api.json(PATH, { ...BODY, stop_sequences: ["END"] })).toMatchObject({
    stop_reason: "stop_sequence",
    stop_sequence: "END",
  });
});

test("a call that the token limit cut off is still valid JSON", async () => {
  await using api = await startApi();
  api.service.script = () => [...call(0, "f", '{"city":"Pa'), finish({ reason: "length" })];
  expect(await api.json(PATH, BODY)).toMatchObject({ stop_reason: "max_tokens", content: [{ input: {} }] });
});

test("an agent's request keeps every block, and tool results become messages", async () => {
  await using api = await startApi();
  const cache_control = { type: "ephemeral" };
  const image = {
    type: "image",
    source: { type: "base64", media_type: "image/png", data: png(2, 2).toString("base64") },
  };
  const request = await api.translate(`${PATH}?beta=true`, {
    ...BODY,
    system: [
      { type: "text", text: "x-anthropic-billing-header: cch=12345;" },
      { type: "text", text: "Be brief", cache_control },
    ],
    messages: [
      { role: "user", content: [image] },
      {
        role: "assistant",
        content: [
          { type: "thinking", thinking: "why", signature: "" },
          { type: "tool_use", id: "1", name: "f", input: { a: null } },
        ],
      },
      {
        role: "user",
        content: [
          { type: "tool_result", tool_use_id: "1", content: [image] },
          { type: "text", text: "Go on", cache_control },
        ],
      },
    ],
    tools: [{ name: "f", input_schema: { type: "object" }, cache_control }],
    tool_choice: { type: "any", disable_parallel_tool_use: true },
    thinking: { type: "enabled", budget_tokens: 1024 },
    output_config: { format: { type: "json_schema", schema: { type: "array" } } },
  });
  const picture = { kind: "image", bytes: png(2, 2) };
  expect(request).toMatchObject({
    maxTokens: 64,
    format: { kind: "json", schema: { type: "array" } },
    input: {
      messages: [
        { role: "system", content: [{ text: "Be brief" }] },
        { role: "user", content: [picture] },
        { role: "assistant", reasoning: "why", toolCalls: [{ id: "1", name: "f", arguments: '{"a":null}' }] },
        { role: "tool", toolCallId: "1", content: [picture] },
        { role: "user", content: [{ text: "Go on" }] },
      ],
      tools: [{ name: "f", parameters: { type: "object" } }],
      toolChoice: "required",
      parallelToolCalls: false,
      reasoning: { effort: undefined, budget: 1024 },
    },
  });
});

test.each([
  [undefined, "none"],
  [{ type: "disabled" }, "none"],
  [{ type: "adaptive" }, "high"],
])("thinking %j gives the effort %s", async (thinking, effort) => {
  await using api = await startApi();
  const request = await api.translate(PATH, { ...BODY, thinking, output_config: { effort: "high" } });
  expect(request?.input).toMatchObject({ reasoning: { effort } });
});

test("a hosted tool is skipped with one warning", async () => {
  using warn = spyOn(log, "warn").mockImplementation(() => {});
  await using api = await startApi();
  const body = { ...BODY, tools: [{ type: "web_search_20250305", name: "web_search" }] };
  await api.translate(PATH, body);
  expect((await api.translate(PATH, body))?.input).toMatchObject({ tools: [] });
  expect(warn).toHaveBeenCalledTimes(1);
});

test("count_tokens counts the translated conversation", async () => {
  await using api = await startApi();
  const { input_tokens } = await client(api.url).messages.countTokens({ ...HELLO, model: "any", system: "Be brief" });
  const request = await api.translate(PATH, { ...BODY, system: "Be brief" });
  expect(input_tokens).toBe(JSON.stringify(request?.input).length);
});

test("errors have Anthropic's shape, before a stream and inside one", async () => {
  await using api = await startApi();
  expect(await api.json(PATH, { messages: [{ role: "user" }] })).toEqual({
    type: "error",
    error: { type: "invalid_request_error", message: "messages[0].content is required" },
  });
  api.service.script = overflow;
  expect((await api.refusal(PATH, BODY)).message).toStartWith("prompt is too long");
  api.service.script = function* () {
    yield* say("a");
    throw new RequestError("unavailable", "the worker is gone");
  };
  await expect(client(api.url).messages.stream(BODY).finalMessage()).rejects.toThrow("the worker is gone");
});
