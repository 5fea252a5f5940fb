import { expect, test } from "bun:test";
import { TOOLS } from "../agents.ts";
import { chatWith, conversation } from "../double.ts";
import { QUESTION } from "../families.ts";

const QWEN = "Qwen-Qwen3-0.6B";
const REPLY = "<think>\nSay END now.</think>\n\nHere END there";
const STOPPED = { reason: "stop_string", stop: "END" };

test("a stop string counts in reasoning unless the request or the server holds it to the answer", async () => {
  await using usual = await chatWith(QWEN);
  await using held = await chatWith(QWEN, { stopScope: "answer" });
  for (const [opened, stopScope, reasoning, content] of [
    [usual, undefined, "Say ", ""],
    [held, "all", "Say ", ""],
    [usual, "answer", "Say END now.", "Here "],
    [held, undefined, "Say END now.", "Here "],
  ] as const) {
    opened.model.says(REPLY);
    const reply = await opened.ask(conversation([QUESTION]), { stop: ["END"], stopScope });
    expect(reply).toMatchObject({ reasoning, content, finish: STOPPED });
  }
});

test.each([
  [QWEN, REPLY, "<think>\nSay END now.</think>\n\nHere "],
  [QWEN, "Here END there", "Here "],
  ["Qwen3.5-4B", "Say END now.\n</think>\n\nHere END there", "Say END now.\n</think>\n\nHere "],
])("reasoning that %s leaves in the content is no part of the answer", async (name, written, content) => {
  await using opened = await chatWith(name, { reasoningFormat: "none", stopScope: "answer" });
  opened.model.says(written);
  const reply = await opened.ask(conversation([QUESTION]), { stop: ["END", "\n\n"] });
  expect(reply).toMatchObject({ content, finish: STOPPED });
});

test("a call may hold a stop string of the answer, and the beginning of one is not lost", async () => {
  await using opened = await chatWith(QWEN, { stopScope: "answer" });
  opened.model.says('EN<tool_call>\n{"name": "read", "arguments": {"path": "END"}}\n</tool_call>');
  const reply = await opened.ask(conversation([QUESTION], { tools: TOOLS }), { stop: ["END"] });
  expect(reply).toMatchObject({ content: "EN", calls: [{ arguments: '{"path": "END"}' }] });
  expect(reply.finish).toEqual({ reason: "tool_calls" });
});
