import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import fc from "fast-check";
import { isObject } from "../../../src/common/support/json.ts";
import type { Message } from "../../../src/server/chat/types.ts";
import { TOOLS } from "./agents.ts";
import { KNOWN_HARD, PARAMETERS, type Typed } from "./arbitrary-tools.ts";
import { conversation, parts, say } from "./double.ts";
import { QUESTION, TEMPLATE_NAMES, toolCallOutput } from "./families.ts";
import { checkedChat } from "./real-grammar.ts";

const SEED = Number(process.env.SEED ?? 1);
const RUNS = Number(process.env.RUNS ?? 1);

const asking = ({ schema }: Typed) =>
  conversation([QUESTION], { tools: [{ name: "read_lines", description: "Reads.", parameters: schema }] });

/** The names, descriptions, listed values and constraints of a schema. */
function wordsOf(node: unknown): string[] {
  if (Array.isArray(node)) return node.flatMap(wordsOf);
  if (!isObject(node)) return [];
  const { properties = {}, $defs = {}, description, format, minimum, enum: values, type } = node;
  const own = [Object.keys(properties), description, format, minimum, values, [type].flat().includes("null") && "null"];
  const children = [Object.values(properties), Object.values($defs), node.items, node.anyOf, node.additionalProperties];
  return [...own.flat().filter(Boolean).map(String), ...wordsOf(children)];
}

/** MiniMax-M3's template leaves out a member that is null. It prints the word as its model would write the value. */
const nullsAsText = (value: unknown) => JSON.parse(JSON.stringify(value, (_, each) => each ?? "null"));

describe.each(TEMPLATE_NAMES)("%s", (name) => {
  let opened: Awaited<ReturnType<typeof checkedChat>>;
  beforeAll(async () => {
    opened = await checkedChat(name);
  });
  afterAll(() => opened.chat.stop());

  // Each template gets other cases, so that few runs cover much.
  const forAll = (holds: (typed: Typed) => Promise<void>) =>
    fc.assert(fc.asyncProperty(PARAMETERS, holds), {
      seed: SEED * 1000 + TEMPLATE_NAMES.indexOf(name),
      numRuns: RUNS + KNOWN_HARD.length,
      examples: KNOWN_HARD.map((typed) => [typed]),
      endOnFailure: true,
    });

  test("a call that it renders passes the grammar, and is read back equal", () =>
    forAll(async (typed) => {
      const value = name === "MiniMax-M3" ? nullsAsText(typed.value) : typed.value;
      const text = (await toolCallOutput(name, opened.chat, value)).trimEnd();
      const { calls, admitted } = await opened.read(asking(typed), text);
      expect(
        calls.map((call) => JSON.parse(call.arguments)),
        text,
      ).toEqual([typed.value]);
      expect(admitted, text).toBeTrue();
    }));

  test("each word of a schema is in the prompt", () =>
    forAll(async (typed) => {
      const prompt = (await opened.chat.render(asking(typed))).toLowerCase();
      const words = wordsOf(typed.schema).map((word) => word.toLowerCase());
      const lost = Object.entries(Object.groupBy(words, (word) => word)).filter(
        ([word, all]) => prompt.split(word === "null" ? /null|none/ : word).length <= all.length,
      );
      expect(
        lost.map(([word]) => word),
        prompt,
      ).toEqual([]);
    }));

  test("results come in the order of their calls", async () => {
    const toolCalls = ["A", "B", "C"].map((id) => ({ id, name: "read", arguments: `{"path":"${id}"}` }));
    const results = ["C", "A", "B"].map(
      (id): Message => ({ role: "tool", toolCallId: id, content: parts(`GOT${id}`) }),
    );
    const messages = [QUESTION, { ...say("assistant"), toolCalls }, ...results];
    const prompt = await opened.chat.render(conversation(messages, { tools: TOOLS }));
    expect(prompt.match(/GOT./g)).toEqual(["GOTA", "GOTB", "GOTC"]);
  });
});
