import { afterAll, describe, expect, test } from "bun:test";
import type { Conversation, JsonObject, Message } from "../../../../src/server/chat/types.ts";
import { conversation, parts } from "../double.ts";
import { END_TOKEN, QUESTION } from "../families.ts";
import { checkedChat } from "../real-grammar.ts";

const object = (properties: JsonObject) => ({ type: "object", properties, required: Object.keys(properties) });

describe("a schema's grammar", async () => {
  const opened = await checkedChat("Qwen-Qwen3-0.6B");
  afterAll(() => opened.chat.stop());
  const ZOD_EMAIL = String.raw`^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$`;
  const $defs = { node: { properties: { next: { $ref: "#/$defs/node", required: ["id"] }, id: { const: 1 } } } };
  const kinds = [{ properties: { a: { const: 1 } } }, { properties: { b: { const: 2 } } }];

  test.each<[JsonObject, unknown[], unknown[]]>([
    [{ type: "number", minimum: 0, maximum: 1 }, [0, 0.55, 1], [90.55, -0.1]],
    [{ type: "integer", multipleOf: 15 }, [0, 45, -15], [20]],
    [{ type: "integer", multipleOf: 86_400_000, maximum: 1e9 }, [86_400_000], [0.5]],
    [{ properties: { a: { $ref: "#" } }, patternProperties: { ".*": { $ref: "#" } } }, [{ a: { b: {} } }], [{ b: 1 }]],
    [{ type: "integer", minimum: 1, exclusiveMinimum: true }, [2], [1]],
    [{ type: "integer", minimum: 0, maximum: 2 ** 63 }, [JSON.rawJSON("1234567890123456789")], [-1]],
    [{ type: "string", format: "uri" }, ["https://example.com/a?b=c"], ["example dot com"]],
    [{ type: "string", format: "date" }, ["2024-02-29", "2000-02-29", "1999-12-31"], ["3027-02-30", "1900-02-29"]],
    [{ type: "string", format: "date-time" }, ["2027-01-02T08:00:59Z"], ["2027-01-02T08:00:60Z"]],
    [
      { type: "string", format: "email", pattern: ZOD_EMAIL },
      ["a.b@example.com"],
      ["a at example.com", `${"a".repeat(65)}@b.de`],
    ],
    [{ pattern: String.raw`^[\w-.[]+\_\Z`, maxLength: 4 }, ["a-._", "[_"], ["a b_", "abcd_", 1]],
    [{ type: "str", nullable: true, maxLength: 2001, minLength: null }, ["é\n", null], ["a".repeat(2002)]],
    [{ allOf: kinds }, [{ a: 1, b: 2 }, {}], [{ a: 2 }, { c: 3 }]],
    [{ ...object({ id: { const: 0 } }), anyOf: kinds }, [{ id: 0, b: 2 }], [{ b: 2 }, { id: 0, b: 3 }]],
    [{ $defs, $ref: "#/$defs/node" }, [{ next: { next: { id: 1 }, id: 1 } }], [{ next: {} }]],
    [{ $defs: { a: { $id: "#a", const: 1 } }, items: { $ref: "#a" } }, [[1]], [[2]]],
    [{ patternProperties: { "^x": { type: "null" }, "^xy": { type: "null" } } }, [{ xy: null }], [{ y: null }]],
    [
      { propertyNames: { enum: ["a"] }, additionalProperties: { type: "null" } },
      [{ a: null }],
      [{ b: null }, { a: 1 }],
    ],
    [{ items: [{ const: 1 }, { const: 2 }] }, [[1, 2]], [[1], [1, 2, 3]]],
    [{ enum: Array.from({ length: 4000 }, (_, index) => `v${index}`) }, ["v3999"], ["v4000"]],
  ])("case %# allows what fits, and nothing else", async (schema, fitting, others) => {
    const admits = await opened.admitter(conversation([QUESTION]), { kind: "json", schema });
    expect([...fitting, ...others].filter((value) => admits(JSON.stringify(value, null, 2)))).toEqual(fitting);
  });
});

const PATCH_GRAMMAR = 'start: "BEGIN" LF line+ "END" LF?\nline: "+" /(.*)/ LF\n%import common.LF';
const PATCH = 'BEGIN\n+say("a\\b", <é>)\n+\nEND\n';
const TOOLS = ["patch", "other"].map((name) => ({ name, parameters: object({ input: { type: "string" } }) }));

/** One of each kind of frame and of call. */
const FAMILIES = [
  ...["Qwen-Qwen3-0.6B", "Qwen3.5-4B", "openai-gpt-oss-120b", "google-gemma-4-31B-it", "GLM-4.7-Flash"],
  ...["deepseek-ai-DeepSeek-V4", "LFM2-8B-A1B", "meta-llama-Llama-3.1-8B-Instruct", "google-gemma-2-2b-it"],
  ...["Kimi-K2-Instruct", "MiniMax-M3"],
];

describe.each(FAMILIES)("%s", async (name) => {
  const opened = await checkedChat(name);
  afterAll(() => opened.chat.stop());

  /** What a model with this template writes to give `reply`. */
  async function written(reply: Partial<Message>, rest?: Partial<Conversation>): Promise<string> {
    const messages = [QUESTION, { role: "assistant", content: [], reasoning: "Is {1} < 2?", ...reply }];
    const prompt = await opened.chat.render(conversation([QUESTION], rest));
    const whole = await opened.chat.render(conversation(messages, { ...rest, addGenerationPrompt: false }));
    const output = whole.slice(prompt.length);
    return output.slice(0, output.match(END_TOKEN)?.index);
  }

  test("an answer is held to its schema, inside the frames that llama.cpp allows", async () => {
    const schema = object({ share: { type: "number", maximum: 1 } });
    const admitter = (each: JsonObject, rest?: Partial<Conversation>) =>
      opened.admitter(conversation([QUESTION], rest), { kind: "json", schema: each });
    const bodies = ['{"share": 0.5}', '```json\n{"share": 0.5}\n```'];
    const framed = await Promise.all(bodies.map((body) => written({ content: parts(body) })));
    // A schema with so large a number is left to llama.cpp.
    const reference = await admitter({ anyOf: [schema, { const: 2 ** 60 }] });
    const admits = await admitter(schema);
    expect(framed.filter(admits)).toEqual(framed.filter(reference));
    const texts = [...framed, ...bodies];
    for (const each of [admits, await admitter(schema, { tools: TOOLS })]) {
      expect(texts.some(each)).toBe(true);
      expect(texts.map((text) => text.replace("0.5", "1.5")).filter(each)).toEqual([]);
    }
    if (name === "Qwen3.5-4B") expect(bodies.filter(admits)).toEqual([]);
  });

  test("a custom tool's input is held to its grammar, and another tool's is not", async () => {
    const call = async (tool: string, input: string) => {
      const values = JSON.stringify({ input });
      return written({ toolCalls: [{ id: "abcdefghi", name: tool, arguments: values }] }, { tools: TOOLS });
    };
    const calls = await Promise.all([
      call("patch", PATCH),
      call("other", "a"),
      call("patch", "a"),
      call("patch", "BEGIN\n+a"),
    ]);
    const admits = await opened.admitter(
      conversation([QUESTION], { tools: TOOLS, inputGrammars: [["patch", PATCH_GRAMMAR]] }),
    );
    expect(calls.map(admits)).toEqual([true, true, false, false]);
  });
});
