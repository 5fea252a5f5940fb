import { expect, test } from "bun:test";
import { TOOLS } from "../agents.ts";
import { chatWith, conversation, say } from "../double.ts";
import { QUESTION, toolCallOutput } from "../families.ts";

const QWEN = "Qwen-Qwen3-0.6B";
const REPLY = "<think>\nSay END now.</think>\n\nHere END there";
const STOPPED = { reason: "stop_string", stop: "END" };

test("a stop string counts only in the answer, unless the request or the server widens its scope", async () => {
  await using usual = await chatWith(QWEN);
  await using wide = await chatWith(QWEN, { stopScope: "all" });
  for (const [opened, stopScope, reasoning, content] of [
    [usual, undefined, "Say END now.", "Here "],
    [wide, "answer", "Say END now.", "Here "],
    [usual, "all", "Say ", ""],
    [wide, undefined, "Say ", ""],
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
  // These two parsers leave out the closing tag.
  ["inclusionai-ling-3.0-flash", "Say END now.</think>Here END there", "Say END now.Here "],
  ["Kimi-K3", "Say END now.<|close|>think<|sep|><|open|>response<|sep|>Here END there", "Say END now.Here "],
])("reasoning that %s leaves in the content is no part of the answer", async (name, written, content) => {
  await using opened = await chatWith(name, { reasoningFormat: "none" });
  opened.model.says(written);
  const reply = await opened.ask(conversation([QUESTION]), { stop: ["END", "\n\n"] });
  expect(reply).toMatchObject({ content, finish: STOPPED });
});

test("a call may hold a stop string of the answer, and the beginning of one is not lost", async () => {
  await using opened = await chatWith(QWEN);
  opened.model.says('EN<tool_call>\n{"name": "read", "arguments": {"path": "END"}}\n</tool_call>');
  const reply = await opened.ask(conversation([QUESTION], { tools: TOOLS }), { stop: ["END"] });
  expect(reply).toMatchObject({ content: "EN", calls: [{ arguments: '{"path": "END"}' }] });
  expect(reply.finish).toEqual({ reason: "tool_calls" });
});

test.each([
  [REPLY, "<think>\nSay END now.</think>\n\nHere "],
  ["<thin END", "<thin "],
  ["\n\n", ""],
])("a template that knows no reasoning has %j end as %j", async (written, content) => {
  await using opened = await chatWith();
  opened.model.says(written);
  const reply = await opened.ask(conversation([QUESTION]), { stop: ["END", "\n\n"] });
  expect(reply).toMatchObject({ content, finish: { reason: "stop_string" } });
});

test("the line break that a parser leaves after reasoning stops neither the answer nor a call", async () => {
  await using laguna = await chatWith("poolside-Laguna-XS.2");
  laguna.model.says("Hmm.\n</think>\nOne line\nand more");
  expect((await laguna.ask(conversation([QUESTION]), { stop: ["\n"] })).content.trim()).toBe("One line");

  await using minimax = await chatWith("MiniMax-M2");
  minimax.model.says(await toolCallOutput("MiniMax-M2", minimax.chat));
  const reply = await minimax.ask(conversation([QUESTION], { tools: TOOLS }), { stop: ["\n"] });
  expect(reply).toMatchObject({ calls: [{ name: "read_lines" }], finish: { reason: "tool_calls" } });
});

test("a stream gets no part of the stop string, and the model stops at it, however its tokens come in steps", async () => {
  await using opened = await chatWith(QWEN, { stop: ["END"] });
  const tokens = opened.model.encode(REPLY, true);
  for (const steps of [tokens.map((token) => [token]), [tokens]]) {
    opened.model.steps = steps;
    const reply = await opened.ask(conversation([QUESTION]));
    expect(reply).toMatchObject({ reasoning: "Say END now.", content: "Here ", finish: STOPPED });
    expect(reply.usage.generatedTokens).toBe(REPLY.indexOf(" there"));
  }
});

test("a continued answer stops at once, and so does a plain prompt's reply whatever tags it holds", async () => {
  await using opened = await chatWith(QWEN);
  opened.model.says("\nmore");
  const continued = await opened.ask(conversation([QUESTION, say("assistant", "It is")]), { stop: ["\n"] });
  expect(continued).toMatchObject({ content: "", finish: { stop: "\n" } });

  opened.model.says(REPLY);
  const plain = await opened.ask({ kind: "plain", pieces: ["Once"] }, { stop: ["END"] });
  expect(plain).toMatchObject({ content: "<think>\nSay ", finish: STOPPED });
});
