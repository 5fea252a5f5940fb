import { expect, spyOn, test } from "bun:test";
import OpenAI from "openai";
import { log } from "../../../src/common/support/log.ts";
import { LIMITS } from "../../../src/server/api/limits.ts";
import { ResponseStore } from "../../../src/server/api/responses/store.ts";
import { call, finish, overflow, say, startApi } from "./double.ts";
import { dataUrl, png } from "./images.ts";

const PATH = "/v1/responses";
const BODY = { model: "any", input: "Hello" };
const client = (url: string) => new OpenAI({ baseURL: `${url}/v1`, apiKey: "none", maxRetries: 0 });

const CODEX_TOOLS = [
  { type: "function", name: "shell", parameters: { type: "object" }, strict: false },
  {
    type: "namespace",
    name: "mcp__files",
    description: "Files",
    tools: [{ type: "function", name: "read", description: "Read one" }],
  },
  {
    type: "custom",
    name: "apply_patch",
    format: { type: "grammar", syntax: "lark", definition: 'start: "*** Begin"' },
  },
  { type: "tool_search", execution: "client", parameters: { type: "object" } },
  { type: "web_search", external_web_access: false },
];

test("the SDK assembles from a stream the response that comes whole", async () => {
  await using api = await startApi();
  api.service.script = () => [
    { type: "reasoning", text: "Hmm" },
    ...say("On it"),
    ...call(0, "weather", '{"city":"Paris"}'),
    finish({ reason: "tool_calls" }),
  ];
  const expected = {
    status: "completed",
    model: "org/tiny",
    output: [
      { type: "reasoning", content: [{ type: "reasoning_text", text: "Hmm" }] },
      { type: "message", role: "assistant", content: [{ type: "output_text", text: "On it" }] },
      { type: "function_call", call_id: "call_0", name: "weather", arguments: '{"city":"Paris"}' },
    ],
    usage: { input_tokens: 10, input_tokens_details: { cached_tokens: 4 }, output_tokens: 5, total_tokens: 15 },
  };
  expect(await client(api.url).responses.create(BODY)).toMatchObject(expected);
  const stream = client(api.url).responses.stream(BODY);
  const snapshots: string[] = [];
  stream.on("response.output_text.delta", ({ snapshot }) => snapshots.push(snapshot));
  expect(await stream.finalResponse()).toMatchObject(expected);
  expect(snapshots.at(-1)).toBe("On it");
});

test("events are numbered in order, from a created response that has output", async () => {
  await using api = await startApi();
  const events = await api.events(PATH, BODY);
  expect(events[0]).toMatchObject({ type: "response.created", response: { output: [] } });
  expect(events.map((event) => event.sequence_number)).toEqual([...events.keys()]);
  expect(events.at(-2).item).toEqual(events.at(-1).response.output[0]);
});

test("a cut-off reply is incomplete", async () => {
  await using api = await startApi();
  api.service.script = () => [...say("a"), finish({ reason: "length" })];
  const response = {
    status: "incomplete",
    incomplete_details: { reason: "max_output_tokens" },
    output: [{ status: "incomplete" }],
  };
  expect(await api.json(PATH, { ...BODY, max_output_tokens: 1 })).toMatchObject(response);
  expect((await api.events(PATH, BODY)).at(-1)).toMatchObject({ type: "response.incomplete", response });
  expect(api.service.requests[0]?.maxTokens).toBe(1);
});

test("an overflow has the code that Codex knows, inside the stream when there is one", async () => {
  await using api = await startApi();
  api.service.script = overflow;
  expect((await api.refusal(PATH, BODY)).code).toBe("context_length_exceeded");
  expect(await api.events(PATH, BODY)).toMatchObject([
    { type: "response.created" },
    { type: "response.failed", response: { error: { code: "context_length_exceeded" } } },
  ]);
});

test("Codex's tools become functions, and their calls come back as what they were", async () => {
  using warn = spyOn(log, "warn").mockImplementation(() => {});
  await using api = await startApi();
  api.service.script = () => [
    ...call(0, "mcp__files__read", "{}"),
    ...call(1, "apply_patch", JSON.stringify({ input: "*** Begin\n" })),
    ...call(2, "tool_search", '{"query":"git"}'),
    finish({ reason: "tool_calls" }),
  ];
  const body = { ...BODY, tools: CODEX_TOOLS };
  const output = [
    { type: "function_call", namespace: "mcp__files", name: "read" },
    { type: "custom_tool_call", name: "apply_patch", input: "*** Begin\n" },
    { type: "tool_search_call", execution: "client", arguments: { query: "git" } },
  ];
  expect((await api.json(PATH, body)).output).toMatchObject(output);
  const done = (await api.events(PATH, body)).filter(({ type }) => type === "response.output_item.done");
  expect(done.map(({ item }) => item)).toMatchObject(output);
  expect(api.service.requests[0]?.input).toMatchObject({
    tools: [
      { name: "shell" },
      { name: "mcp__files__read", description: "Files\n\nRead one" },
      { name: "apply_patch", description: expect.stringContaining("*** Begin"), parameters: { required: ["input"] } },
      { name: "tool_search" },
    ],
    inputGrammars: [["apply_patch", expect.stringContaining("*** Begin")]],
  });
  expect(warn.mock.calls.flat()).toEqual([expect.stringContaining("web_search")]);
});

test("Codex's history becomes turns, and tools that a search found are offered", async () => {
  await using api = await startApi();
  const parts = [
    { type: "input_text", text: "a" },
    { type: "input_text", text: "b" },
  ];
  const request = await api.translate(PATH, {
    instructions: "Be brief",
    reasoning: { effort: "low", summary: "auto" },
    text: { format: { type: "json_schema", name: "x", schema: { type: "array" } } },
    input: [
      { type: "message", role: "developer", content: parts },
      { type: "message", role: "developer", content: parts },
      { type: "reasoning", summary: [], content: [{ type: "reasoning_text", text: "why" }], encrypted_content: null },
      { type: "function_call", call_id: "1", namespace: "files", name: "read", arguments: '{"a' },
      { type: "custom_tool_call", call_id: "2", name: "apply_patch", input: "patch" },
      { type: "function_call_output", call_id: "1", output: [{ type: "input_image", image_url: dataUrl(png(2, 2)) }] },
      { type: "custom_tool_call_output", call_id: "2", output: "done" },
      { type: "tool_search_call", call_id: "3", arguments: {} },
      { type: "tool_search_output", call_id: "3", tools: [{ type: "function", name: "found" }] },
    ],
  });
  const developer = { role: "developer", content: [{ text: "a" }, { text: "b" }] };
  expect(request).toMatchObject({
    format: { kind: "json", schema: { type: "array" } },
    input: {
      reasoning: { effort: "low" },
      tools: [{ name: "found" }],
      messages: [
        { role: "system", content: [{ text: "Be brief" }] },
        developer,
        developer,
        {
          role: "assistant",
          reasoning: "why",
          toolCalls: [
            { name: "files__read", arguments: '{"a' },
            { name: "apply_patch", arguments: '{"input":"patch"}' },
          ],
        },
        { role: "tool", toolCallId: "1", content: [{ kind: "image" }] },
        { role: "tool", toolCallId: "2", content: [{ text: "done" }] },
        { role: "assistant", toolCalls: [{ id: "3", name: "tool_search" }] },
        { role: "tool", toolCallId: "3" },
      ],
    },
  });
});

test("a stored response or item continues a conversation, without its instructions", async () => {
  await using api = await startApi();
  const { response } = (await api.events(PATH, { ...BODY, instructions: "Be brief" })).at(-1);
  const messages = ["Hello", "Hi é", "More"].map((text) => ({ content: [{ text }] }));
  expect((await api.translate(PATH, { input: "More", previous_response_id: response.id }))?.input).toMatchObject({
    messages,
  });
  const reference = { type: "item_reference", id: response.output[0].id };
  const input = [{ role: "user", content: "Hello" }, reference, { role: "user", content: "More" }];
  expect((await api.translate(PATH, { input }))?.input).toMatchObject({ messages });
  expect((await api.refusal(PATH, { input: [reference, reference] })).param).toBe("input[1].id");
});

test("with store off nothing is kept", async () => {
  await using api = await startApi();
  const { id } = await api.json(PATH, { ...BODY, store: false });
  expect((await api.refusal(PATH, { ...BODY, previous_response_id: id }, 404)).param).toBe("previous_response_id");
});

test.each([
  ["count", LIMITS.storedIds + 1, 1],
  ["size", 5, LIMITS.storedBytes / 5],
])("the store forgets its oldest entry past its %s", (_, entries, size) => {
  const store = new ResponseStore();
  const items = [{ role: "user" as const, content: "a".repeat(size) }];
  for (let id = 0; id < entries; id++) store.save(`${id}`, items);
  expect(() => store.recall("0", "id")).toThrow("not stored");
  expect(store.recall("1", "id")).toBe(items);
});
