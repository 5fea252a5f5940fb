import { expect, test } from "bun:test";
import { startApi } from "./double.ts";

const USER = { role: "user", content: "Hi" };
const CALL = { role: "assistant", content: [{ type: "tool_use", id: "a", name: "read", input: {} }] };
const RESULT = { role: "user", content: [{ type: "tool_result", tool_use_id: "a", content: "Empty." }] };

test("/apply-template tells each dialect by its fields", async () => {
  await using api = await startApi();
  const rendered = async (body: object) => (await api.json("/apply-template", body)).prompt;
  expect(await rendered({ system: "Be brief.", messages: [USER] })).toBe("<system><user>");
  expect(await rendered({ messages: [USER, CALL, RESULT] })).toBe("<user><assistant><tool>");
  expect(await rendered({ instructions: "Be brief.", input: "Hi" })).toBe("<system><user>");
  expect(await rendered({ think: false, messages: [{ role: "USER" }] })).toBe("<user>");
  expect(await rendered({ system: null, messages: [{ ...USER, role: "developer" }] })).toBe("<developer>");
});

test("?dialect= overrides that, and a fault is named in the dialect's own terms", async () => {
  await using api = await startApi();
  const body = { system: "Be brief.", messages: [USER] };
  expect(await api.json("/apply-template?dialect=openai", body)).toEqual({ prompt: "<user>" });
  expect((await api.json("/apply-template?dialect=gemini", body)).error.message).toContain("dialect must be one of");
  expect((await api.json("/apply-template", { ...body, system: 5 })).error.message).toStartWith("system must be");
  expect((await api.json("/apply-template", {})).error.message).toBe("messages is required");
});

test("messages and tools keep the indices that they had in the client's request", async () => {
  await using api = await startApi();
  const originsOf = async (path: string, body: object) => (await api.translate(path, body)).input.origins;
  const interrupted = { role: "user", content: [...RESULT.content, { type: "text", text: "Stop." }] };
  const tools = [{ type: "web_search_20250305" }, { name: "read", input_schema: {} }];
  expect(await originsOf("/v1/messages", { system: "Be brief.", messages: [USER, CALL, interrupted], tools })).toEqual({
    messages: [-1, 0, 1, 2, 2],
    tools: [1],
  });

  const call = { type: "function_call", call_id: "a", name: "read", arguments: "{}" };
  const input = [USER, call, { ...call, call_id: "b" }, { type: "function_call_output", call_id: "a", output: "" }];
  const functions = [{ type: "web_search" }, { type: "function", name: "read" }];
  expect(await originsOf("/v1/responses", { input, tools: functions })).toEqual({ messages: [0, 1, 3], tools: [1] });
});
