import { expect, test } from "bun:test";
import type { Conversation } from "../../../src/server/chat/types.ts";
import { call, finish, HELLO, startApi } from "./double.ts";

const EXACT = '{"id":{"enum":[1234567890123456789,1.50]},"10":{},"2":{}}';
const USER = JSON.stringify(HELLO.messages[0]);
const SCHEMA = { type: "object" };

test.each([
  ["/v1/chat/completions", `"messages":[${USER}],"tools":[{"function":{"name":"f","parameters":${EXACT}}}]`],
  [
    "/v1/chat/completions",
    `"messages":[${USER}],"response_format":{"type":"json_schema","json_schema":{"schema":${EXACT}}}`,
  ],
  ["/v1/responses", `"input":"Hi","tools":[{"type":"function","name":"f","parameters":${EXACT}}]`],
  ["/v1/messages", `"messages":[${USER}],"tools":[{"name":"f","input_schema":${EXACT}}]`],
  [
    "/v1/messages",
    `"messages":[{"role":"assistant","content":[{"type":"tool_use","id":"a","name":"f","input":${EXACT}}]}]`,
  ],
  ["/completion", `"prompt":"Hi","json_schema":${EXACT}`],
])("%s passes on the client's JSON exactly in %s", async (path, fields) => {
  await using api = await startApi();
  const response = await fetch(api.url + path, { method: "POST", body: `{"max_tokens":9.0,${fields}}` });
  expect([response.status, await response.text()]).toEqual([200, expect.anything()]);
  expect(JSON.stringify(api.service.requests).replaceAll("\\", "")).toContain(EXACT);
});

test("a call's arguments reach an Anthropic client exactly", async () => {
  await using api = await startApi();
  api.service.script = () => [...call(0, "f", EXACT), finish({ reason: "tool_calls" })];
  expect(await (await api.post("/v1/messages", { ...HELLO, max_tokens: 9 })).text()).toContain(`"input":${EXACT}`);
});

test("a deferred tool is described where it is loaded, unless nothing could load it", async () => {
  await using api = await startApi();
  const search = { name: "ToolSearch", input_schema: SCHEMA };
  const later = { name: "later", description: "Acts.", input_schema: SCHEMA, defer_loading: true };
  const found = { type: "tool_result", tool_use_id: "a", content: [{ type: "tool_reference", tool_name: "later" }] };
  const translate = async (tools: object[]) => {
    const body = { max_tokens: 9, tools, messages: [{ role: "user", content: [found] }] };
    return (await api.translate("/v1/messages", body)).input as Conversation;
  };
  expect(await translate([search, later])).toMatchObject({
    tools: [{ name: "ToolSearch" }],
    deferredTools: [{ name: "later" }],
    messages: [{ role: "tool", content: [{ text: expect.stringContaining('"description":"Acts."') }] }],
  });
  const hosted = { type: "tool_search_tool_regex_20251119", name: "tool_search_tool_regex" };
  expect((await translate([hosted, search, later])).tools).toMatchObject([{ name: "ToolSearch" }, { name: "later" }]);
});

test("a search result is text with its title and source, in a turn or in a tool's result", async () => {
  await using api = await startApi();
  const result = { type: "search_result", source: "a.md", title: "A", content: [{ type: "text", text: "Body" }] };
  const content = [{ type: "tool_result", tool_use_id: "a", content: [result] }, result];
  const { input } = await api.translate("/v1/messages", { max_tokens: 9, messages: [{ role: "user", content }] });
  const message = { content: [{ kind: "text", text: "Title: A\nSource: a.md\nBody" }] };
  expect(input).toMatchObject({ messages: [message, message] });
});

test("allowed_tools narrows what may be called, and keeps the list", async () => {
  await using api = await startApi();
  const flat = ["a", "b"].map((name) => ({ type: "function", name }));
  const nested = flat.map(({ type, name }) => ({ type, function: { name } }));
  const type = "allowed_tools";
  for (const [path, body] of Object.entries({
    "/v1/chat/completions": {
      ...HELLO,
      tools: nested,
      tool_choice: { type, [type]: { mode: "required", tools: [nested[1]] } },
    },
    "/v1/responses": { input: "Hi", tools: flat, tool_choice: { type, mode: "required", tools: [flat[1]] } },
  })) {
    const expected = { tools: [{ name: "a" }, { name: "b" }], toolChoice: "required", allowedTools: ["b"] };
    expect((await api.translate(path, body)).input).toMatchObject(expected);
  }
});

test("stop_scope is read in every dialect", async () => {
  await using api = await startApi();
  for (const path of ["/v1/chat/completions", "/v1/messages", "/v1/responses"]) {
    const body = { ...HELLO, input: "Hi", max_tokens: 9, stop_scope: "answer" };
    expect(await api.translate(path, body)).toMatchObject({ stopScope: "answer" });
  }
});
