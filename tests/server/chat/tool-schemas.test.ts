import { describe, expect, test } from "bun:test";
import { parseExactly } from "../../../src/common/support/json-reader.ts";
import type { Message, Tool } from "../../../src/server/chat/types.ts";
import { TOOLS } from "./agents.ts";
import { chatWith, conversation } from "./double.ts";
import { QUESTION, TEMPLATE_NAMES, toolCallOutput, VALUES } from "./families.ts";
import { GENERATED } from "./generated-schemas.ts";

const toolOf = (parameters: unknown, name = "act") => ({ name, description: "Acts.", parameters }) as Tool;
const [, READ_LINES] = TOOLS;

describe.each(TEMPLATE_NAMES)("%s", (name) => {
  test("shows every generated schema, and reads a call whose optional argument comes first", async () => {
    await using opened = await chatWith(name);
    const { chat, model, ask } = opened;
    const faults: string[] = [];
    for (const [shape, parameters] of Object.entries(GENERATED)) {
      const fault = await ask(conversation([QUESTION], { tools: [toolOf(parameters)] })).then(
        ({ generation }) => (model.vocabulary.text(generation.prompt.tokens).includes("KEEP") ? "" : "not shown"),
        String,
      );
      if (fault) faults.push(`${shape}: ${fault}`);
    }
    expect(faults).toEqual([]);

    model.says(await toolCallOutput(name, chat));
    const optionalFirst = { ...READ_LINES.parameters, required: ["path"] };
    for (const parameters of [optionalFirst, { $ref: "#/$defs/Top", $defs: { Top: optionalFirst } }]) {
      const { calls } = await ask(conversation([QUESTION], { tools: [{ ...READ_LINES, parameters }] }));
      expect(calls.map((call) => JSON.parse(call.arguments))).toEqual([VALUES]);
    }
  });
});

describe.each(["Qwen-Qwen3-0.6B", "Qwen3-Coder", "GLM-4.7-Flash", "google-gemma-2-2b-it"])("%s", (name) => {
  const NUMBERS = [
    "1234567890123456789",
    "18446744073709551615",
    "123456789012345678901234567890",
    "1.50",
    "1e-9",
    "1e999",
  ];

  test("gets a schema's numbers and keys as they were written, in its prompt and its grammar", async () => {
    await using opened = await chatWith(name);
    const parameters = parseExactly(`{"properties": {"id": {"enum": [${NUMBERS}]}, "1010": {}, "202": {}}}`);
    const { generation } = await opened.ask(conversation([QUESTION], { tools: [toolOf(parameters)] }));
    const prompt = opened.model.vocabulary.text(generation.prompt.tokens);
    expect(prompt.replaceAll(" ", "")).toContain(`[${NUMBERS}]`);
    expect(prompt).toMatch(/\bid\b.*\b1010\b.*\b202\b/s);
    for (const number of NUMBERS) expect(generation.grammar.gbnf).toContain(`"${number}"`);
  });

  test("gets an earlier call's numbers and keys as they were written", async () => {
    await using opened = await chatWith(name);
    const values = `{${NUMBERS.map((number, index) => `"${9009 - index}": ${number}`)}}`;
    const call: Message = { role: "assistant", content: [], toolCalls: [{ id: "a", name: "act", arguments: values }] };
    const prompt = await opened.chat.render(conversation([QUESTION, call], { tools: [toolOf({})] }));
    const inOrder = NUMBERS.flatMap((number, index) => [`${9009 - index}`, number]).map(RegExp.escape);
    expect(prompt).toMatch(new RegExp(inOrder.join(String.raw`\D+`)));
  });
});

test("allowed and deferred tools change the grammar, and not the prompt", async () => {
  await using opened = await chatWith("Qwen-Qwen3-0.6B");
  const ask = async (rest: object) =>
    (await opened.ask(conversation([QUESTION], { tools: TOOLS, ...rest }))).generation;
  const plain = await ask({});
  const deferred = await ask({ deferredTools: [toolOf({}, "later")] });
  const allowed = await ask({ allowedTools: ["read"] });
  const none = await ask({ allowedTools: [] });
  for (const { prompt } of [deferred, allowed, none]) expect(prompt).toEqual(plain.prompt);
  const callable = ({ grammar }: typeof plain) => ["read_lines", "later"].filter((tool) => grammar.gbnf.includes(tool));
  expect([plain, deferred, allowed].map(callable)).toEqual([["read_lines"], ["read_lines", "later"], []]);
  expect(none.grammar).toBeUndefined();
  await expect(ask({ allowedTools: ["absent"] })).rejects.toThrow("the tool absent");
});
