import { describe, expect, test } from "bun:test";
import { inCallOrder } from "../../../src/server/chat/prompt/results.ts";
import { conversation } from "./double.ts";
import { QUESTION, toolCallOutput } from "./families.ts";
import { checkedChat } from "./real-grammar.ts";

const asking = (properties: object, rest = {}) =>
  conversation([QUESTION], { tools: [{ name: "read_lines", parameters: { type: "object", properties, ...rest } }] });

test("Gemma 4's keys may be quoted, and its strings must be", async () => {
  await using opened = await checkedChat("google-gemma-4-31B-it");
  const input = asking({ "3": { type: "string" }, "Content-Type": { type: "string" } });
  const call = (members: string) => `<|tool_call>call:read_lines{${members.replaceAll("'", '<|"|>')}}<tool_call|>`;
  const { calls, admitted } = await opened.read(input, call("'3':'a','Content-Type':'b','og:title':{'a}':1}"));
  expect([calls[0].arguments, admitted]).toEqual(['{"3":"a","Content-Type":"b","og:title":{"a}":1}}', true]);
  expect((await opened.read(input, call("3:bare:1"))).admitted).toBeFalse();
});

test.each([
  ["Qwen3.5-4B", null],
  ["GLM-4.7-Flash", "None"],
])("None from %s is %p, and stays text where the schema allows no null", async (name, read) => {
  await using opened = await checkedChat(name);
  const input = asking({
    maybe: { type: ["string", "null"] },
    text: { type: "string" },
    whole: { type: ["string", "integer"] },
  });
  const { calls } = await opened.read(
    input,
    await toolCallOutput(name, opened.chat, { maybe: "None", text: "None", whole: 1.5 }),
  );
  expect(JSON.parse(calls[0].arguments)).toEqual({ maybe: read, text: "None", whole: "1.5" });
});

test.each(["Qwen3.5-4B", "GLM-4.7-Flash", "deepseek-ai-DeepSeek-V4", "Qwen-Qwen3-0.6B"])(
  "the grammar of %s still refuses what the schema does not allow",
  async (name) => {
    await using opened = await checkedChat(name);
    const properties = { count: { type: "integer" }, mode: { enum: ["auto", 1] } };
    const admits = async (values: object, rest?: object) =>
      (await opened.read(asking(properties, rest), await toolCallOutput(name, opened.chat, values))).admitted;
    const open = { additionalProperties: { type: "string" } };
    expect([await admits({ count: 1, mode: "auto" }), await admits({ counts: "x" }, open)]).toEqual([true, true]);
    for (const values of [{ count: "x" }, { mode: "manual" }, { mode: 2 }])
      expect(await admits(values, open)).toBeFalse();
    expect(await admits({ counts: "x" })).toBeFalse();
  },
);

test.each(["google-gemma-4-31B-it", "openai-gpt-oss-120b"])("%s prints a plain tool in its own way", async (name) => {
  await using opened = await checkedChat(name);
  const path = { type: "string", description: "Where.", title: "Path" };
  const input = asking(
    { path, type: { type: "string", enum: ["a", "b"] } },
    { required: ["type"], additionalProperties: false },
  );
  const prompt = await opened.chat.render(input);
  expect(prompt).toMatch(/type:\{enum:.*required:\[<\|"\|>type<\|"\|>\]|type: "a" \| "b"/);
  expect(prompt).not.toContain('{"');
});

test("a name too long to tell from the additional ones is refused with the cause", async () => {
  await using opened = await checkedChat("Qwen3.5-4B");
  const input = asking({ ["x".repeat(20_000)]: {} }, { additionalProperties: true });
  await expect(opened.read(input, "")).rejects.toThrow("property name is longer than");
});

describe("results", () => {
  const order = (ids: string[], ...answers: object[]) => {
    const calls = ids.map((id, index) => ({ id, name: `tool${index}`, arguments: "{}" }));
    const results = answers.map(
      (each, index) => ({ role: "tool", text: `${index}`, calls: [], answers: each }) as const,
    );
    return inCallOrder([{ role: "assistant", text: "", calls }, ...results])
      .slice(1)
      .map(({ text }) => text);
  };

  test("keep their places when an earlier one is missing", () => {
    expect(order(["a", "b", "c"], { id: "b" })).toEqual(["[No result yet.]", "0"]);
  });

  test("with no ids are paired by name, or else stay in order", () => {
    expect(order(["", ""], { name: "tool1" }, { name: "tool0" })).toEqual(["1", "0"]);
    expect(order(["a", "b"], {}, {}, { id: "other" })).toEqual(["0", "1", "2"]);
    expect(order(["a", "a"], { id: "a" }, { id: "a" })).toEqual(["0", "1"]);
  });
});
