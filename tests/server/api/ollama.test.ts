import { expect, test } from "bun:test";
import { Ollama } from "ollama";
import { call, finish, HELLO, say, startApi } from "./double.ts";

const tools = [{ type: "function", function: { name: "add", parameters: { type: "object" } } }];

test("calls come whole with their arguments as objects, and one that the limit cut off is left out", async () => {
  await using api = await startApi();
  const ollama = new Ollama({ host: api.url });
  api.service.script = () => [...call(0, "add", '{"a":1}'), ...call(1, "add", '{"a":'), finish({ reason: "length" })];
  const calls = [{ id: "call_0", function: { index: 0, name: "add", arguments: { a: 1 } } }];
  expect((await ollama.chat({ model: "tiny", ...HELLO, tools })).message.tool_calls).toEqual(calls);
  const pieces = await Array.fromAsync(await ollama.chat({ model: "tiny", ...HELLO, tools, stream: true }));
  expect(pieces.flatMap(({ message }) => message.tool_calls ?? [])).toEqual(calls);
});

test("a tool's result is paired with the open call of its name", async () => {
  await using api = await startApi();
  const tool_calls = ["add", "sub", "add"].map((name) => ({ function: { name, arguments: { a: null } } }));
  const results = ["sub", "add", undefined].map((tool_name) => ({ role: "tool", tool_name, content: "1" }));
  const { input } = await api.translate("/api/chat", { messages: [{ role: "assistant", tool_calls }, ...results] });
  const [{ toolCalls }, ...answers] = input.messages;
  expect(answers.map(({ toolCallId }) => toolCallId)).toEqual([1, 0, 2].map((index) => toolCalls[index].id));
  expect(toolCalls[0].arguments).toBe('{"a":null}');
});

test("options are the samplers, and a failure in a stream reaches the client", async () => {
  await using api = await startApi();
  const options = { temperature: 0.5, mirostat: 2, num_predict: -2, num_ctx: 99, seed: null, stop: ["x"] };
  const request = await api.translate("/api/chat", { ...HELLO, options });
  expect([request.sampling, request.maxTokens, request.stop]).toEqual([
    { temperature: 0.5, mirostat: 2 },
    undefined,
    ["x"],
  ]);
  expect(await api.refusal("/api/chat", { ...HELLO, options: { top_p: 2 } })).toStartWith("options.top_p is invalid");

  api.service.script = () => say("Half");
  const stream = await new Ollama({ host: api.url }).chat({ model: "tiny", ...HELLO, stream: true });
  expect(await Array.fromAsync(stream).catch(String)).toContain("the reply was cut short");
});
