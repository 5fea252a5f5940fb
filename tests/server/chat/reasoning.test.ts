import { describe, expect, test } from "bun:test";
import { TOOLS } from "./agents.ts";
import { chatWith, conversation, EOS, runOf } from "./double.ts";
import { QUESTION } from "./families.ts";
import { checkedChat } from "./real-grammar.ts";

const OFF = { reasoning: { effort: "none" } };

describe.each([
  ["Qwen3.5-4B", "", "\n</think>\n\n"],
  ["Qwen-Qwen3-0.6B", "<think>\n", "</think>\n\n"],
  ["GLM-4.7-Flash", "", "</think>"],
  ["inclusionai-ling-3.0-flash", "", "</think>"],
  ["deepseek-ai-DeepSeek-V4", "", "</think>"],
  ["LFM2.5-8B-A1B", "\n<think>", "</think>"],
  ["Kimi-K2-Thinking", "\n<think>", "</think>"],
  ["MiniMax-M3", " \n<mm:think>", "</mm:think>"],
])("%s", (name, opening, closing) => {
  test("reasoning may follow a line break and mention a call, and the answer keeps its indentation", async () => {
    await using opened = await checkedChat(name);
    const reasoning = "I need no <tool_call>\nor <｜DSML｜tool_calls> here.";
    for (const tools of [[], TOOLS]) {
      const content = "    return 1\n  end";
      const reply = await opened.read(conversation([QUESTION], { tools }), opening + reasoning + closing + content);
      expect(reply).toMatchObject({ reasoning, content, calls: [], admitted: true });
      for (const content of ["    return 1", "\tx", " * y"]) {
        expect(await opened.read(conversation([QUESTION], { tools, ...OFF }), content)).toMatchObject({ content });
      }
    }
  });
});

test("a call that Qwen3.5 begins without closing its reasoning is read, and held to the grammar", async () => {
  await using opened = await checkedChat("Qwen3.5-4B");
  const input = conversation([QUESTION], { tools: TOOLS });
  const call = (name: string) =>
    `Hm.<tool_call>\n<function=${name}>\n<parameter=path>\na\n</parameter>\n</function>\n</tool_call>`;
  const reply = await opened.read(input, call("read"));
  expect(reply).toMatchObject({ reasoning: "Hm.", calls: [{ arguments: '{"path":"a"}' }], admitted: true });
  expect((await opened.read(input, call("write"))).admitted).toBeFalse();
});

describe("an effort that the template does not know becomes the nearest that it does", () => {
  const promptsAt = async ({ chat }, ...efforts: string[]) =>
    Promise.all(efforts.map((effort) => chat.render(conversation([QUESTION], { reasoning: { effort } }))));

  test("where it throws", async () => {
    const template = `{% if reasoning_effort is defined and reasoning_effort not in ["low", "medium", "xhigh"] %}
      {{- raise_exception("no such effort") }}{% endif %}{{ reasoning_effort }}:{{ messages[-1].content }}`;
    await using opened = await chatWith(undefined, { template });
    const prompts = await promptsAt(opened, "minimal", "low", "medium", "high", "xhigh", "max");
    expect(prompts.map((prompt) => prompt.split(":")[0])).toEqual(["low", "low", "medium", "xhigh", "xhigh", "xhigh"]);
    await expect(promptsAt(opened, "utmost")).rejects.toThrow("no such effort");
  });

  test.each([
    ["tencent-Hy3", "medium", "high"],
    ["muse-spark", "xhigh", "high"],
    ["deepseek-ai-DeepSeek-V4", "xhigh", "max"],
    ["deepseek-ai-DeepSeek-V4", "high", "low"],
  ])("%s gets the same prompt for %s as for %s", async (name, asked, known) => {
    await using opened = await chatWith(name);
    const [first, second] = await promptsAt(opened, asked, known);
    expect(first).toBe(second);
  });
});

test.each([
  ["HuggingFaceTB-SmolLM3-3B", "\n</think>"],
  ["Qwen-Qwen3-0.6B", "\n</think>"],
  ["GLM-4.7-Flash", "</think>"],
  ["google-gemma-4-31B-it", "\n<channel|>"],
])("a budget closes the reasoning of %s as its template does", async (name, closing) => {
  await using opened = await chatWith(name);
  const { generation } = await opened.ask(conversation([QUESTION], { reasoning: { budget: 9 } }));
  expect(opened.model.vocabulary.text(generation.reasoning.budget.closing)).toBe(closing);
});

describe("reasoning that repeats one passage", () => {
  const PASSAGE = "Wait, é 再 let me check that again. ";

  /** The model writes `first`, in steps of `size` tokens, and then "Done." if it is started again. */
  async function replyTo(first: string, request = {}, size = 1) {
    await using opened = await chatWith("Qwen3.5-4B");
    const { model } = opened;
    model.generate = async (generation) => {
      const tokens = [...Buffer.from(model.generations.push(generation) > 1 ? "Done." : first), EOS];
      return runOf(Object.values(Object.groupBy(tokens, (_, index) => Math.floor(index / size))));
    };
    return { ...(await opened.ask(conversation([QUESTION]), request)), model };
  }

  test("is closed, and the model answers from there", async () => {
    const { reasoning, content, usage, generation: _, model } = await replyTo(`Well. ${PASSAGE.repeat(200)}`);
    expect([content, usage.closedLoops]).toEqual(["Done.", 1]);
    expect(`Well. ${PASSAGE.repeat(31)}`).toStartWith(reasoning);
    const [first, second] = model.generations;
    expect(model.vocabulary.text(second.earlier).trimEnd()).toBe(`${reasoning}\n</think>`);
    expect(second.prompt.tokens).toEqual([...first.prompt.tokens, ...second.earlier]);
    expect((await replyTo(`Well. ${PASSAGE.repeat(200)}`, {}, 7)).reasoning).toBe(reasoning);
  });

  test.each([
    ["that ends by itself", `${PASSAGE.repeat(20)}</think>Yes.`, {}],
    ["with a change each time", Array.from({ length: 100 }, (_, step) => step + PASSAGE).join(""), {}],
    ["in the answer", `Hm.</think>${PASSAGE.repeat(100)}`, {}],
    ["under ignore_eos", PASSAGE.repeat(100), { sampling: { ignoreEos: true } }],
  ])("is left alone %s", async (_, text, request) => {
    const { usage, model } = await replyTo(text, request);
    expect([model.generations.length, usage.closedLoops]).toEqual([1, undefined]);
  });
});
