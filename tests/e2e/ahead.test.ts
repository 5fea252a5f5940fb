import { expect, test } from "bun:test";
import { type Server, until } from "../support/engine.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { narrowModel } from "../support/narrow-models.ts";
import { cacheFolder } from "../worker/cache/folder.ts";

const template = "Qwen3.5-4B";
const words = (word: string, count: number) => Array(count).fill(word).join(" ");
const RULES = { role: "system", content: words("river", 600) };
const CALL = { id: "a", type: "function", function: { name: "read", arguments: "{}" } };
const LOOP = [
  RULES,
  { role: "user", content: "What is in the file that I wrote yesterday?" },
  { role: "assistant", content: "", reasoning_content: "I should look.", tool_calls: [CALL] },
  { role: "tool", tool_call_id: "a", content: words("stone", 300) },
];
const FOLLOW_UP = [...LOOP, { role: "assistant", content: "Stones." }, { role: "user", content: "Why?" }];

/** The follow-up's turn and the opening of the reply, in a vocabulary that spells them letter by letter. */
const OWN_TOKENS = "user\nWhy?.\n.assistant\n<think>\n".length;

function ask(server: Server, messages: object[], more = {}) {
  const greedy = { max_tokens: 6, temperature: 0, logprobs: true, top_logprobs: 2 };
  return server.json("/v1/chat/completions", { messages, ...greedy, ...more });
}

test.each(["hybrid", "sliding"] as const)("a %s model computes only a follow-up's own words", async (shape) => {
  const model = await narrowModel(shape, { template });
  const cache = cacheFolder();
  await using first = await cache.serve(model, "-c", "4096");
  await ask(first, LOOP, { max_tokens: 100, grammar: String.raw`root ::= "Hmm.\n</think>\n\nStones."` });
  await until(async () => (await first.metric("engine_ahead_tokens_total")) > 300);

  const replies = [await ask(first, FOLLOW_UP), await ask(first, FOLLOW_UP, { cache_prompt: false })];
  expect(replies[0].timings.prompt_n).toBe(OWN_TOKENS);
  expectAgreement(...replies.map(({ choices }) => stepsOf(choices[0].logprobs.content)));

  const edited = [{ role: "user", content: "What is in the file that I wrote today?" }];
  const { timings } = await first.json("/v1/messages", { system: RULES.content, messages: edited, max_tokens: 1 });
  expect(timings).toMatchObject({ cache_parted_message: 0 });
  expect(timings.cache_parted_n - timings.cache_n).toBeWithin(30, 64);
  await until(() => first.log().includes(`parted from the cache at token ${timings.cache_parted_n} in message 0`));

  await first.stop();
  await using second = await cache.serve(model, "-c", "4096");
  expect((await ask(second, [RULES, { role: "user", content: "Hello" }])).timings.cache_n).toBeGreaterThan(590);
});
