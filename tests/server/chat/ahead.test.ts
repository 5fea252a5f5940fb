import { describe, expect, test } from "bun:test";
import type { Message } from "../../../src/server/chat/types.ts";
import { TOOLS } from "./agents.ts";
import { chatWith, conversation, say } from "./double.ts";

const CALL =
  "<tool_call>\n<function=read_lines>\n<parameter=count>\n3\n</parameter>\n<parameter=path>\na\n</parameter>";
const calling = (gap = "\n\n") => `Hmm.\n</think>${gap}${CALL}\n</function>\n</tool_call>`;
const ANSWER = "Hmm.\n</think>\n\nIt is empty.";

/** A chat on Qwen3.5's template, whose model has a record of the work that it is given to do ahead. */
async function opened(settings = {}) {
  const chat = await chatWith("Qwen3.5-4B", settings);
  const queued = [];
  chat.model.computeAhead = (work, signal) => queued.push({ work, signal });
  /** Has the model write `text`. Gives the request's tokens, the reply as a message, and what is computed ahead. */
  async function turn(messages: Message[], text: string, request = {}, cut = false) {
    chat.model.says(text, cut);
    const before = queued.length;
    const { generation, content, reasoning, calls } = await chat.ask(conversation(messages, { tools: TOOLS }), request);
    const reply = { ...say("assistant", content), reasoning, toolCalls: calls };
    return { tokens: generation.prompt.tokens, reply, ahead: await queued[before]?.work.plan() };
  }
  return { ...chat, queued, turn };
}

const resultOf = ({ toolCalls }) => ({ ...say("tool", "Nothing."), toolCallId: toolCalls[0].id });

test.each(["user", "developer"])("what is computed after an answer begins the next request of a %s", async (role) => {
  await using chat = await opened();
  const messages = [say("system", "Rules."), say("user", "What is in the file?")];
  const first = await chat.turn(messages, calling());
  messages.push(first.reply, resultOf(first.reply));
  const { reply, ahead } = await chat.turn(messages, ANSWER, { cacheSalt: "mine" });
  expect(ahead).toMatchObject({ cacheSalt: "mine", maxTokens: 1 });

  const { tokens } = await chat.turn([...messages, reply, say(role, "Why?")], ANSWER, { cacheSalt: "mine" });
  expect(tokens.slice(0, ahead.prompt.tokens.length)).toEqual(ahead.prompt.tokens);
  expect(chat.model.vocabulary.text(tokens.slice(ahead.prompt.tokens.length))).toMatch(/^\S*\n<\|im_start\|>user\nWhy/);
  expect(chat.queued[1].signal.aborted).toBe(true);
});

test("a call is computed ahead only if it renders otherwise than it was written", async () => {
  await using chat = await opened();
  const question = [say("user", "What is in the file?")];
  expect((await chat.turn(question, calling())).ahead).toBeUndefined();

  const { reply, ahead } = await chat.turn(question, calling("\n"));
  const { tokens } = await chat.turn([...question, reply, resultOf(reply)], ANSWER);
  expect(tokens.slice(0, ahead.prompt.tokens.length)).toEqual(ahead.prompt.tokens);
  expect(chat.model.vocabulary.text(ahead.prompt.tokens)).toContain("</think>\n\n<tool_call>");
});

test("nothing is computed after a reply that is cut off or private, or if that is turned off", async () => {
  await using chat = await opened();
  await using off = await opened({ computeAhead: false });
  await chat.turn([say("user", "Hello")], ANSWER, {}, true);
  await chat.turn([say("user", "Hello")], ANSWER, { cachePrompt: false });
  await off.turn([say("user", "Hello")], ANSWER);
  expect([...chat.queued, ...off.queued]).toEqual([]);
});

test("a request with another salt leaves a guess alone", async () => {
  await using chat = await opened();
  for (const cacheSalt of ["a", "b"]) await chat.turn([say("user", "Hello")], ANSWER, { cacheSalt });
  expect(chat.queued.map(({ signal }) => signal.aborted)).toEqual([false, false]);
});

test("work ahead stops for a client that rewrites its replies, and starts again when it matches", async () => {
  await using chat = await opened();
  const messages = [say("user", "Hello")];
  const computed = [];
  for (const rewrites of [true, true, true, false, false]) {
    const { reply, ahead } = await chat.turn(messages, ANSWER);
    computed.push(ahead !== undefined);
    messages.push(rewrites ? say("assistant", "A summary.") : reply, say("user", "And?"));
  }
  expect(computed).toEqual([true, true, false, false, true]);
});

test("it stops for a client that never follows up", async () => {
  await using chat = await opened();
  const computed = [];
  for (let job = 0; job < 10; job++)
    computed.push((await chat.turn([say("user", `Job ${job} is due.`)], ANSWER)).ahead);
  expect(computed.filter(Boolean)).toHaveLength(8);
});

describe.each(["Qwen3.5-4B", "google-gemma-4-31B-it", "meta-llama-Llama-3.1-8B-Instruct"])("%s", (name) => {
  const filled = (word: string) => `${word} ${"and so on ".repeat(40)}`.trim();
  const tools = TOOLS.map((tool) => ({ ...tool, description: filled(`ABOUT-${tool.name}`) }));
  const call = { ...say("assistant"), toolCalls: [{ id: "a", name: "read", arguments: '{"path":"PATH"}' }] };
  const messages = [
    say("system", `${filled("RULES")}\nToday's date: Sat Jan 02 2027\n${filled("MORE")}`),
    say("user", filled("NOTES"), "QUESTION"),
    call,
    { ...say("tool", filled('"RESULT"\n')), toolCallId: "a" },
  ];

  test("has landmarks before the date and each part, and after the question", async () => {
    await using chat = await chatWith(name);
    const { prompt, landmarks } = (await chat.ask(conversation(messages, { tools }))).generation;
    const after = (length: number, count: number) =>
      chat.model.vocabulary.text(prompt.tokens.slice(length, length + count));
    for (const text of ["date: Sat", "QUESTION"]) {
      expect(landmarks.beginnings.filter((length) => after(length, 16).includes(text))).toHaveLength(1);
    }
    expect(after(landmarks.question - 10, 12)).toContain("QUESTION".slice(1, -1));
    expect(landmarks.question - landmarks.shared).toBeLessThan(8);
  });

  test("names the message or the tool where a prompt parted", async () => {
    await using chat = await chatWith(name);
    const { model } = chat;
    const { generate } = model;
    const placeOf = async (word: string) => {
      model.generate = async (generation) => {
        const run = await generate.call(model, generation);
        const bytes = generation.prompt.tokens.map((token) => String.fromCharCode(token)).join("");
        return { ...run, progress: { ...run.progress, partedAt: bytes.indexOf(word) + 2 } };
      };
      return (await chat.ask(conversation(messages, { tools }))).usage.partedIn;
    };
    const places = [];
    for (const word of ["MORE", "ABOUT-read ", "ABOUT-read_lines", "QUESTION", "PATH"])
      places.push(await placeOf(word));
    expect(places).toEqual([{ message: 0 }, { tool: 0 }, { tool: 1 }, { message: 1 }, { message: 2 }]);
  });
});
