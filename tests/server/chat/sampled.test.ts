import { afterAll, describe, expect, test } from "bun:test";
import { Metrics } from "../../../src/common/inference/metrics.ts";
import { DEFAULT_SETTINGS } from "../../../src/common/inference/settings.ts";
import { openChat } from "../../../src/server/chat/open.ts";
import type { Conversation, JsonObject, ReplyRequest, Tool } from "../../../src/server/chat/types.ts";
import { openModel } from "../../../src/server/placement/open.ts";
import { narrowModel } from "../../support/narrow-models.ts";
import { TOOLS } from "./agents.ts";
import { collect, conversation, SETTINGS, templateSource } from "./double.ts";
import { QUESTION, TEMPLATE_NAMES, toolCallOutput, VALUES } from "./families.ts";

// Random weights write noise, so whatever structure these replies have comes from the real sampler.
const path = await narrowModel("dense", { controlTokens: ["<think>", "</think>", "<tool_call>", "</tool_call>"] });
const model = await openModel(
  { ...DEFAULT_SETTINGS, path, device: "cpu", threads: 1, contextSize: 16384, parallel: 1, cacheDisk: 0, warm: "off" },
  { metrics: new Metrics() },
);
afterAll(() => model.stop());

async function chatWith(name?: string) {
  const chat = await openChat(model, { ...SETTINGS, template: name && (await templateSource(name)) });
  return {
    chat,
    async ask(input: Partial<Conversation>, request?: Partial<ReplyRequest>) {
      const whole = { input: conversation([QUESTION], input), sampling: { seed: 1 }, maxTokens: 600, ...request };
      return collect(await chat.reply(whole, new AbortController().signal));
    },
    [Symbol.asyncDispose]: () => chat.stop(),
  };
}

async function favouring(spelling: string, bias: number): Promise<Partial<ReplyRequest>> {
  const { tokens } = await model.tokenize([{ kind: "text", text: spelling, special: true }], false);
  return { sampling: { seed: 1, logitBias: tokens.map((token) => [token, bias]) } };
}

/** A trained model writes `<think>` as its token, and pads little. */
async function likeAModel(): Promise<Partial<ReplyRequest>> {
  const { sampling } = await favouring("<think>", 20);
  return { sampling: { ...sampling, logitBias: [...(sampling?.logitBias ?? []), [9, -100], [10, -20], [32, -20]] } };
}

const object = (properties: JsonObject) => ({ type: "object", properties, required: Object.keys(properties) });
const level = object({ level: { type: "integer", description: "How much.", minimum: 1, maximum: 3 } });
const DIALS: Tool[] = ["heat", "light"].map((name) => ({ name, description: "Sets it.", parameters: level }));

const FAMILIES = [
  "Qwen-Qwen3-0.6B",
  "Qwen3.5-4B",
  "meta-llama-Llama-3.1-8B-Instruct",
  "unsloth-mistral-Devstral-Small-2507",
  "GLM-4.7-Flash",
  "deepseek-ai-DeepSeek-V3.2",
  "google-gemma-2-2b-it",
  "deepseek-ai-DeepSeek-R1-Distill-Llama-8B",
];

test.each(TEMPLATE_NAMES)("the real output of %s, forced by a grammar, is read as a call", async (name) => {
  await using opened = await chatWith(name);
  const gbnf = `root ::= ${JSON.stringify(await toolCallOutput(name, opened.chat))}`;
  const { calls } = await opened.ask({ tools: TOOLS }, { format: { kind: "grammar", gbnf } });
  expect(calls.map((call) => [call.name, JSON.parse(call.arguments)])).toEqual([["read_lines", VALUES]]);
});

describe.each(FAMILIES)("%s", (name) => {
  test("a named tool is called once with valid arguments, after reasoning within its budget", async () => {
    await using opened = await chatWith(name);
    const input = { tools: DIALS, toolChoice: { name: "light" }, reasoning: { budget: 5 } };
    const reply = await opened.ask(input, await likeAModel());
    expect(reply).toMatchObject({ calls: [{ name: "light" }], finish: { reason: "tool_calls" } });
    expect([1, 2, 3]).toContain(JSON.parse(reply.calls[0]?.arguments ?? "").level);
  });

  test("a schema holds, with its pattern", async () => {
    await using opened = await chatWith(name);
    const schema = object({ code: { type: "string", pattern: String.raw`^\d{3}-\w{2}\s$` } });
    const { content } = await opened.ask({ reasoning: { budget: 0 } }, { format: { kind: "json", schema } });
    expect(JSON.parse(content).code).toMatch(/^\d{3}-\w{2}\s$/);
  });
});

describe("Qwen3", () => {
  const QWEN = "Qwen-Qwen3-0.6B";

  test("a lazy grammar leaves text free, and holds a call once it begins", async () => {
    await using qwen = await chatWith(QWEN);
    const input = { tools: DIALS, parallelToolCalls: false, reasoning: { effort: "none" } };
    const free = await qwen.ask(input, { ...(await favouring("<tool_call>", -100)), maxTokens: 20 });
    expect(free).toMatchObject({ calls: [], finish: { reason: "length" } });
    // The trigger is two tokens, which the penalty makes take turns.
    const { sampling } = await favouring("<tool_call>\n", 100);
    const held = await qwen.ask(input, { sampling: { ...sampling, presencePenalty: 50, repeatLastN: 1 } });
    expect(held).toMatchObject({
      calls: [{ arguments: expect.stringMatching(/"level"/) }],
      finish: { reason: "tool_calls" },
    });
  });

  test("a lazy grammar sleeps during reasoning, which the budget closes", async () => {
    await using qwen = await chatWith("Qwen3.5-4B");
    const input = { tools: DIALS, parallelToolCalls: false, reasoning: { budget: 4 } };
    const { reasoning, calls } = await qwen.ask(input, await favouring("<tool_call>", 100));
    expect(reasoning.length).toBeLessThanOrEqual("<tool_call>".repeat(4).length);
    expect(calls).toHaveLength(1);
  });

  test("a tag of reasoning inside the answer is text, which no budget closes", async () => {
    await using qwen = await chatWith(QWEN);
    const format = { kind: "json", schema: { const: "<think>a" } } as const;
    const reply = await qwen.ask({ reasoning: { budget: 0 } }, { format, ...(await favouring("<think>", 100)) });
    expect(JSON.parse(reply.content)).toBe("<think>a");
  });

  test("with tools and a schema, a reply is a call or fits the schema", async () => {
    await using qwen = await chatWith(QWEN);
    const input = { tools: DIALS, parallelToolCalls: false, reasoning: { effort: "none" } };
    const format = { kind: "json", schema: object({ done: { const: true } }) } as const;
    const call = await qwen.ask(input, { format, ...(await favouring("<tool_call>", 100)) });
    expect(call.calls).toHaveLength(1);
    const answer = await qwen.ask(input, { format, ...(await favouring("{", 100)) });
    expect(JSON.parse(answer.content)).toEqual({ done: true });
  });
});

test("a grammar's text is content, though the prompt opened a block of reasoning", async () => {
  await using opened = await chatWith("Qwen3.5-4B");
  const reply = await opened.ask({ reasoning: { budget: 1 } }, { format: { kind: "grammar", gbnf: 'root ::= "yes"' } });
  expect(reply).toMatchObject({ reasoning: "", content: "yes", finish: { reason: "end" } });
});

test("a recursive schema holds a plain prompt's reply", async () => {
  await using opened = await chatWith();
  const schema = object({ next: { anyOf: [{ $ref: "#" }, { type: "null" }] } });
  const { content } = await opened.ask(
    {},
    // Left to themselves, these random weights would nest until the reply is cut off.
    { input: { kind: "plain", pieces: ["A list"] }, format: { kind: "json", schema }, ...(await favouring("n", 5)) },
  );
  expect(content.replace(/\s/g, "")).toMatch(/^(\{"next":)+null\}+$/);
  expect(JSON.parse(content)).toHaveProperty("next");
});

test("reasoning in a loop is closed, and the schema then holds the answer", async () => {
  await using opened = await chatWith("Qwen3.5-4B");
  const format = { kind: "json", schema: object({ done: { const: true } }) } as const;
  const { reasoning, content, usage } = await opened.ask(
    {},
    { format, maxTokens: 1200, ...(await favouring("z", 100)) },
  );
  expect([reasoning, JSON.parse(content), usage.closedLoops]).toEqual(["z".repeat(1024), { done: true }, 1]);
});
