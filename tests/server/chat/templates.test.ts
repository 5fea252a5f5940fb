import { describe, expect, test } from "bun:test";
import fc from "fast-check";
import { AGENTS, IMAGE, TOOLS } from "./agents.ts";
import { chatWith, conversation } from "./double.ts";
import { QUESTION, TEMPLATE_NAMES, toolCallOutput, VALUES } from "./families.ts";

const keptWords = (text: string) => new Set(text.match(/KEEP\d+/g));

test("llama.cpp's source holds the templates to test with", () => {
  expect(TEMPLATE_NAMES.length).toBeGreaterThan(60);
});

describe.each(TEMPLATE_NAMES)("%s", (name) => {
  test("renders every agent's request whole, and reads the model's tool call", async () => {
    await using opened = await chatWith(name);
    const { chat, model, ask } = opened;
    for (const [agent, request] of Object.entries(AGENTS)) {
      const prompt = await chat.render(request);
      expect({ agent, kept: keptWords(prompt) }).toEqual({ agent, kept: keptWords(JSON.stringify(request)) });
      if (request.tools) expect(prompt).toContain("Reads some lines.");
      const images = request.messages.flatMap(({ content }) => content.filter((part) => part === IMAGE));
      expect(prompt.split("<__media__>")).toHaveLength(images.length + 1);
    }

    model.says(await toolCallOutput(name, chat));
    const { calls, content, finish } = await ask(conversation([QUESTION], { tools: TOOLS }));
    expect(calls.map((call) => [call.name, JSON.parse(call.arguments)])).toEqual([["read_lines", VALUES]]);
    expect(content.trim()).toBe("");
    expect(finish).toEqual({ reason: "tool_calls" });
  });
});

describe.each([
  ["Qwen-Qwen3-0.6B", "<think>\n", "</think>\n\n"],
  ["Qwen3.5-4B", "", "\n</think>\n\n"],
  ["openai-gpt-oss-120b", "<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"],
  ["mistralai-Ministral-3-14B-Reasoning-2512", "[THINK]", "[/THINK]"],
  ["google-gemma-4-31B-it", "<|channel>thought\n", "<channel|>"],
  ["GLM-4.7-Flash", "", "</think>"],
])("%s", (name, opening, closing) => {
  test("tells reasoning from content, whatever beginnings of markers they hold", async () => {
    await using opened = await chatWith(name);
    const fragments = [
      "word",
      " ",
      "\n",
      "<",
      "</",
      "</thin",
      "<|",
      "<tool_",
      "[",
      "[/",
      "[TOOL",
      '"',
      "\\",
      "é",
      "😀",
    ];
    const prose = fc.array(fc.constantFrom(...fragments)).map((words) => `A${words.join("")}.`);
    const property = fc.asyncProperty(prose, prose, fc.boolean(), async (reasoning, content, withTools) => {
      opened.model.says(opening + reasoning + closing + content);
      const reply = await opened.ask(conversation([QUESTION], { tools: withTools ? TOOLS : [] }));
      expect(reply).toMatchObject({ reasoning, content, calls: [] });
    });
    await fc.assert(property, { seed: 8, numRuns: 30 });
  });
});
