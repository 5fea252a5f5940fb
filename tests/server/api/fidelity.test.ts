import { afterAll, expect, test } from "bun:test";
import { call, finish, HELLO, say, startApi, USAGE } from "./double.ts";

const api = await startApi();
afterAll(api.stop);

const CHAT = "/v1/chat/completions";

/** Each message as its role, its texts, and its calls or the call that it answers. */
async function outline(path: string, body: object) {
  const { messages } = (await api.translate(path, body)).input;
  return messages.map(({ role, content, toolCalls = [], toolCallId = [] }) =>
    [role, toolCallId, content.map(({ text }) => text), toolCalls.map((each) => Object.values(each))].flat(2).join(" "),
  );
}

test.each([
  [{ thinking: { type: "disabled" } }, false, {}],
  [{ thinking: { type: "enabled", budget_tokens: 9 } }, true, { budget: 9 }],
  [{ thinking: false }, false, {}],
  [{ enable_thinking: false }, false, {}],
  [{ enable_thinking: true, chat_template_kwargs: { enable_thinking: false } }, false, {}],
  [{ reasoning: { enabled: false } }, false, {}],
  [{ reasoning: { effort: "none" } }, undefined, { effort: "none" }],
  [{ reasoning: { effort: "low", max_tokens: 7 } }, undefined, { effort: "low", budget: 7 }],
])("a chat completion obeys %j", async (fields, enabled, reasoning) => {
  const { input } = await api.translate(CHAT, { ...HELLO, ...fields });
  expect([input.templateArguments?.enable_thinking, input.reasoning]).toEqual([enabled, reasoning]);
});

test("an empty reasoning_content does not hide a message's reasoning", async () => {
  const messages = [{ role: "assistant", content: "Yes.", reasoning_content: "", reasoning: "Hmm." }];
  expect((await api.translate(CHAT, { messages })).input.messages[0].reasoning).toBe("Hmm.");
});

test.each([
  [CHAT, HELLO],
  ["/v1/completions", { prompt: "Hi" }],
  ["/completion", { prompt: "Hi" }],
  ["/v1/messages", HELLO],
  ["/v1/responses", { input: "Hi" }],
  ["/api/chat", HELLO],
  ["/api/generate", { prompt: "Hi" }],
])("a stream of %s escapes the characters at which Python breaks lines", async (path, body) => {
  const text = "\u2028\u2029\u0085";
  api.service.script = () => [{ type: "reasoning", text }, ...say(text), ...call(0, "f", `{"a":"${text}"}`), finish()];
  const stream = await (await api.post(path, { ...body, stream: true })).text();
  for (const escaped of ["\\u2028", "\\u2029", "\\u0085"]) expect(stream).toContain(escaped);
  expect(stream).not.toMatch(/[\u2028\u2029\u0085]/);
});

test.each([
  [CHAT, HELLO],
  ["/v1/messages", HELLO],
  ["/v1/responses", { input: "Hi" }],
  ["/api/chat", HELLO],
])("%s says so when a loop in the reasoning was closed", async (path, body) => {
  for (const closedLoops of [0, 1]) {
    api.service.script = () => [...say("Hi"), finish(undefined, { ...USAGE, closedLoops })];
    for (const stream of [false, true]) {
      const reply = await (await api.post(path, { ...body, stream })).text();
      expect(reply.match(/"reasoning_loops_closed":(\d)/)?.[1]).toBe(closedLoops ? "1" : undefined);
    }
  }
});

test("the tools that Anthropic's servers ran become calls and results", async () => {
  const text = (text: string) => ({ type: "text", text });
  const page = { type: "document", source: { type: "text", media_type: "text/plain", data: "Rain." } };
  const content = [
    { type: "compaction", content: "So far." },
    { type: "server_tool_use", id: "a", name: "web_search", input: { query: "sky" } },
    { type: "web_search_tool_result", tool_use_id: "a", content: [{ title: "Sky", encrypted_content: "Eq0" }] },
    text("Reading."),
    { type: "server_tool_use", id: "b", name: "web_fetch", input: {} },
    { type: "mcp_tool_use", id: "c", name: "ask", server_name: "s", input: {} },
    { type: "web_fetch_tool_result", tool_use_id: "b", content: { type: "web_fetch_result", content: page } },
    { type: "mcp_tool_result", tool_use_id: "c", content: [text("Wet.")] },
    text("It rains."),
  ];
  const messages = [...HELLO.messages, { role: "assistant", content }, { role: "user", content: "Thanks" }];
  expect(await outline("/v1/messages", { messages })).toEqual([
    "user Hello",
    'assistant So far. a web_search {"query":"sky"}',
    'tool a [{"title":"Sky"}]',
    "assistant Reading. b web_fetch {} c ask {}",
    "tool b Rain.",
    "tool c Wet.",
    "assistant It rains.",
    "user Thanks",
  ]);
});

test("the items of OpenAI's built-in tools become calls and results, and a compaction a note", async () => {
  const input = [
    { type: "compaction", encrypted_content: "gAAAA" },
    { type: "local_shell_call", id: "x", call_id: "a", status: "completed", action: { command: ["ls"] } },
    { type: "local_shell_call_output", id: "a", output: "a.txt" },
    { type: "shell_call", call_id: "b", id: null, action: { commands: ["pwd"] } },
    { type: "shell_call_output", call_id: "b", output: [{ stdout: "/" }] },
    { type: "apply_patch_call", call_id: "c", status: "completed", operation: { type: "delete_file", path: "a" } },
    { type: "apply_patch_call_output", call_id: "c", status: "failed", output: null },
    { type: "mcp_list_tools", id: "l", tools: [] },
    { type: "mcp_call", id: "d", name: "ask", arguments: "{}", output: "Yes.", error: null },
  ];
  expect(await outline("/v1/responses", { input })).toEqual([
    expect.stringMatching(/^user .*summary that cannot be read/),
    'assistant a local_shell {"command":["ls"]}',
    "tool a a.txt",
    'assistant b shell {"commands":["pwd"]}',
    'tool b [{"stdout":"/"}]',
    'assistant c apply_patch {"type":"delete_file","path":"a"}',
    'tool c {"status":"failed"}',
    "assistant d ask {}",
    "tool d Yes.",
  ]);
});
