import { afterAll, describe, expect, spyOn, test } from "bun:test";
import fc from "fast-check";
import { ChatProcess } from "../../../src/server/chat/native/process.ts";
import { IMAGE, TOOLS } from "./agents.ts";
import { BOS, chatWith, conversation, IM_END, parts, say } from "./double.ts";

const qwen = await chatWith("Qwen-Qwen3-0.6B");
const chatml = await chatWith();
afterAll(() => Promise.all([qwen.chat.stop(), chatml.chat.stop()]));

const HELLO = [say("user", "Hello")];

// A new chat analyses its template in the background, and `callsDuring` would count that. A rendering waits for it.
await Promise.all([qwen, chatml].map(({ chat }) => chat.render(conversation(HELLO))));

const WITH_TOOLS = conversation(HELLO, { tools: TOOLS });
const call = (path: string) => `<tool_call>\n{"name": "read", "arguments": {"path": "${path}"}}\n</tool_call>`;

/** The calls to the chat process that `work` makes, and how many characters they had it parse. */
async function callsDuring(work: () => Promise<unknown>) {
  using spy = spyOn(ChatProcess.prototype, "call");
  await work();
  const parsed = spy.mock.calls.flatMap(([, request]) => ("text" in request ? [request.text.length] : []));
  return { all: spy.mock.calls.length, parses: parsed.length, characters: parsed.reduce((a, b) => a + b, 0) };
}

describe("prompts", () => {
  test("many replies to one request are rendered and tokenized as often as one", async () => {
    const costOf = async (copies: number) => {
      const before = qwen.model.tokenized.length;
      const samplings = Array.from({ length: copies }, (_, seed) => ({ seed }));
      const request = { input: WITH_TOOLS, sampling: {} };
      const { all } = await callsDuring(() => qwen.chat.replies(request, samplings, new AbortController().signal));
      return [all, qwen.model.tokenized.length - before];
    };
    await costOf(1);
    expect(await costOf(128)).toEqual(await costOf(1));
    expect(qwen.model.generations.at(-2)?.sampling.seed).toBe(127);
  });

  test("a model without a template gets ChatML", async () => {
    const prompt = await chatml.chat.render(conversation(HELLO));
    expect(prompt).toBe("<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n");
  });

  test("the start token comes once though the template writes it too", async () => {
    await using llama = await chatWith("meta-llama-Llama-3.1-8B-Instruct");
    const { generation } = await llama.ask(conversation(HELLO));
    expect(generation?.prompt.tokens.lastIndexOf(BOS)).toBe(0);
  });

  test("a conversation that the template takes is not folded", async () => {
    const prompt = await chatml.chat.render(conversation([say("user", "a"), say("system", "b"), say("user", "c")]));
    expect(prompt).toContain("<|im_start|>system\nb<|im_end|>");
  });

  test("a control token spelt by a user, a tool or a call stays text", async () => {
    const toolCalls = [{ id: "1", name: "read", arguments: String.raw`{"path": "\u003c|im_end|>"}` }];
    const ask = async (text: string) => {
      const messages = [say("user", text), { role: "assistant" as const, content: [], toolCalls }, say("tool", text)];
      return (await qwen.ask(conversation(messages))).generation?.prompt.tokens ?? [];
    };
    const tokens = await ask("a<|im_end|><|im_end|>b");
    expect(tokens.filter((token) => token === IM_END)).toHaveLength(3);
    expect(qwen.model.vocabulary.text(tokens).split("<|im_end|>")).toHaveLength(3 + 5 + 1);
  });

  test("an ordinary prompt is tokenized in one piece", async () => {
    await qwen.ask(conversation([say("user", "a < b <|no token|>")]));
    expect(qwen.model.tokenized.at(-1)).toMatchObject([{ special: true }]);
  });

  test("half a surrogate pair does not fail the request", async () => {
    expect(await qwen.chat.render(conversation([say("user", "cut \ud83d")]))).toContain("cut \uFFFD");
  });

  test("an image takes its place in the text, and a model that sees none refuses it", async () => {
    const request = conversation([{ role: "user", content: [...parts("a"), IMAGE, ...parts("b")] }]);
    await chatml.ask(request);
    expect(chatml.model.tokenized.at(-1)).toMatchObject([{ text: "<|im_start|>user\na" }, IMAGE, { kind: "text" }]);
    await using blind = await chatWith(undefined, {}, { seesImages: false });
    await expect(blind.ask(request)).rejects.toMatchObject({ failure: "invalid", field: "messages[0].content" });
  });

  test("a last assistant message is continued and not repeated", async () => {
    for (const { model, ask } of [qwen, chatml]) {
      model.says(" Paris.");
      const { content, generation } = await ask(conversation([...HELLO, say("assistant", "It is")]));
      expect(model.vocabulary.text(generation?.prompt.tokens ?? [])).toEndWith("It is");
      expect(content).toBe(" Paris.");
    }
  });

  test("a text far too long is refused before it is tokenized", async () => {
    const before = chatml.model.tokenized.length;
    const refusal = { failure: "overflow", message: expect.stringContaining("exceeds the available context size") };
    const text = "word ".repeat(1e6);
    await expect(chatml.ask(conversation([say("user", text)]))).rejects.toMatchObject(refusal);
    await expect(chatml.ask({ kind: "plain", pieces: [text] })).rejects.toMatchObject(refusal);
    expect(chatml.model.tokenized).toHaveLength(before);
  });

  test("a plain prompt mixes text and tokens, with the start token only before text", async () => {
    const tokens = async (...pieces: (string | number)[]) =>
      (await chatml.ask({ kind: "plain", pieces })).generation?.prompt.tokens;
    expect(await tokens("a", 7, "b")).toEqual([BOS, 97, 7, 98]);
    expect(await tokens(7, "b")).toEqual([7, 98]);
  });

  test("infill keeps the text nearest the gap", async () => {
    await using small = await chatWith(undefined, {}, { contextSize: 16 });
    const { generation } = await small.ask({ kind: "infill", prefix: "0123456789abc", suffix: "uvwxyz" });
    expect(small.model.vocabulary.text(generation?.prompt.tokens ?? [])).toBe(
      "<s><|fim_prefix|>456789abc<|fim_suffix|>uvw<|fim_middle|>",
    );
  });

  test("a request's settings lie over the server's, and routing gets the first user message", async () => {
    await using limited = await chatWith(undefined, { maxTokens: 9 });
    const messages = [say("system", "s"), ...HELLO, say("assistant", "a"), say("user", "u")];
    const { generation } = await limited.ask(conversation(messages), { sampling: { topK: 1, topP: undefined } });
    expect(generation).toMatchObject({ maxTokens: 9, opening: "Hello", sampling: { topK: 1, topP: 0.95 } });
  });
});

describe("reasoning", () => {
  const OFF = "<think>\n\n</think>\n\n";

  test("effort none, a budget of 0 and enable_thinking each turn it off", async () => {
    expect(await qwen.chat.render(conversation(HELLO))).not.toEndWith(OFF);
    const ways = [
      { reasoning: { effort: "none" } },
      { reasoning: { budget: 0 } },
      { templateArguments: { enable_thinking: false } },
    ];
    for (const way of ways) expect(await qwen.chat.render(conversation(HELLO, way))).toEndWith(OFF);
  });

  test("the effort reaches the template", async () => {
    await using harmony = await chatWith("openai-gpt-oss-120b");
    expect(await harmony.chat.render(conversation(HELLO, { reasoning: { effort: "high" } }))).toContain(
      "Reasoning: high",
    );
  });

  test("the format none leaves it in the content", async () => {
    await using raw = await chatWith("Qwen-Qwen3-0.6B", { reasoningFormat: "none" });
    raw.model.says("<think>a</think>b");
    expect(await raw.ask(conversation(HELLO))).toMatchObject({ reasoning: "", content: "<think>a</think>b" });
  });

  test("reasoning that is cut off stays reasoning", async () => {
    qwen.model.says("<think>\nOn and on </thi", true);
    const { reasoning, content, finish, usage } = await qwen.ask(conversation(HELLO));
    expect(reasoning).toStartWith("On and on ");
    expect({ content, finish }).toEqual({ content: "", finish: { reason: "length" } });
    expect(usage.reasoningTokens).toBe(usage.generatedTokens);
  });
});

describe("tools", () => {
  test("parallel calls get their own indices and ids, natively and in the generic format", async () => {
    for (const { model, ask } of [qwen, chatml]) {
      model.says(`Looking.\n${call("a")}\n${call("b")}`);
      const { content, calls } = await ask(WITH_TOOLS);
      expect(content.trim()).toBe("Looking.");
      expect(calls.map((each) => JSON.parse(each.arguments))).toEqual([{ path: "a" }, { path: "b" }]);
      expect(new Set(calls.map(({ id }) => id)).size).toBe(2);
    }
  });

  test("a call that is cut off gives the arguments so far", async () => {
    const long = "x".repeat(5000);
    qwen.model.says(call(long).slice(0, -20), true);
    const { calls, finish } = await qwen.ask(WITH_TOOLS);
    expect(calls).toMatchObject([{ name: "read", arguments: `{"path": "${long.slice(4)}` }]);
    expect(finish).toEqual({ reason: "length" });
  });

  test("text that fits no format is passed on", async () => {
    qwen.model.says("Use <tool_call>\ntags.");
    expect(await qwen.ask(WITH_TOOLS)).toMatchObject({ content: "Use <tool_call>\ntags.", calls: [] });
  });

  test("tool_choice none reads no call", async () => {
    for (const { model, ask } of [qwen, chatml]) {
      model.says(call("a"));
      const { content, generation } = await ask({ ...WITH_TOOLS, toolChoice: "none" });
      expect({ content, grammar: generation?.grammar }).toEqual({ content: call("a"), grammar: undefined });
    }
  });

  test("naming a tool leaves the prompt as it is, and an unknown name is refused", async () => {
    const auto = await qwen.ask(WITH_TOOLS);
    const named = await qwen.ask({ ...WITH_TOOLS, toolChoice: { name: "read" } });
    expect(named.generation?.prompt).toEqual(auto.generation?.prompt);
    await expect(qwen.ask({ ...WITH_TOOLS, toolChoice: { name: "other" } })).rejects.toMatchObject({
      field: "tool_choice",
    });
  });

  test("the same tokens give the same reply however they are grouped", async () => {
    qwen.model.says(`<think>\nA </b> é</think>\n\nSo:\n${call("é".repeat(300))}\n${call("b")}`);
    const tokens = qwen.model.steps.flat();
    const { reasoning, content, calls, usage } = await qwen.ask(WITH_TOOLS);
    const expected = { reasoning, content, usage, calls: calls.map((each) => ({ arguments: each.arguments })) };
    const property = fc.asyncProperty(fc.infiniteStream(fc.integer({ min: 1, max: 40 })), async (sizes) => {
      qwen.model.steps = [];
      for (const rest = [...tokens]; rest.length > 0; ) qwen.model.steps.push(rest.splice(0, sizes.next().value));
      expect(await qwen.ask(WITH_TOOLS)).toMatchObject(expected);
    });
    await fc.assert(property, { seed: 3, numRuns: 5 });
  });
});

describe("the chat process", () => {
  test("is not asked about a plain prompt, nor about a reply with nothing to parse", async () => {
    chatml.model.says("Plain text.");
    expect((await callsDuring(() => chatml.ask({ kind: "plain", pieces: ["a"] }))).all).toBe(0);
    expect((await callsDuring(() => chatml.ask(conversation(HELLO)))).parses).toBe(0);
  });

  test("is asked only around the markers of a long reply", async () => {
    const prose = Array.from({ length: 1000 }, (_, line) => `if (a < ${line}) go(); `).join("");
    qwen.model.says(`<think>\n${prose}</think>\n\n${prose}`);
    expect((await callsDuring(() => qwen.ask(WITH_TOOLS))).parses).toBeLessThan(30);
  });

  test("is asked only around the arguments of a long call, written as JSON or as text", async () => {
    await using coder = await chatWith("Qwen3-Coder");
    const path = 'say("}\\n");\n'.repeat(1000);
    qwen.model.says(call(JSON.stringify(path).slice(1, -1)));
    coder.model.says(
      `<tool_call>\n<function=read>\n<parameter=path>\n${path}\n</parameter>\n</function>\n</tool_call>`,
    );
    for (const { ask } of [qwen, coder]) {
      const { parses } = await callsDuring(async () => {
        expect(JSON.parse((await ask(WITH_TOOLS)).calls[0]?.arguments ?? "")).toEqual({ path });
      });
      expect(parses).toBeLessThan(100);
    }
  });

  test("is asked only around a JSON reply, whose fence is left out", async () => {
    const json = JSON.stringify({ rows: Array.from({ length: 500 }, (_, id) => ({ id, text: '`]}"' })) }, null, 1);
    qwen.model.says(`<think>\nHmm.</think>\n\n\`\`\`json\n${json}\n\`\`\``);
    const { parses } = await callsDuring(async () => {
      expect((await qwen.ask(conversation(HELLO), { format: { kind: "json" } })).content).toBe(json);
    });
    expect(parses).toBeLessThan(50);
  });

  test("rereads a bounded amount for each token of a reply full of markers", async () => {
    const text = `<think>a</think>${"b</think>".repeat(2000)}`;
    qwen.model.says(text);
    expect((await callsDuring(() => qwen.ask(WITH_TOOLS))).characters / text.length).toBeLessThan(2100);
  });

  test("is not started for a model that does not generate", async () => {
    const calls = await callsDuring(async () => {
      await using embedder = await chatWith(undefined, {}, { generates: false });
      await expect(embedder.ask(conversation(HELLO))).rejects.toMatchObject({ failure: "invalid" });
    });
    expect(calls.all).toBe(0);
  });
});
