import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { DEFAULT_SETTINGS } from "../../src/common/inference/settings.ts";
import { totalOf } from "../../src/models/fit.ts";
import { planMemory } from "../../src/server/placement/plan-memory.ts";
import { type Server, startServer } from "../support/engine.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { mappedLibraries, workerOf } from "../support/processes.ts";
import { realModel } from "../support/real-models.ts";
import { tokensOf } from "../support/requests.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { ON_SOFTWARE_DEVICE, SOFTWARE_DRIVER } from "../support/vulkan.ts";

const TEXT = "The quick brown fox jumps over the lazy dog, and then it runs home to sleep under the old oak tree. ";

describe("with a real model", () => {
  let server: Server;
  beforeAll(async () => {
    server = await startServer(["-m", (await realModel("chat", "Q8_0")).path, "-c", "2048"]);
  });
  afterAll(() => server.stop());
  const chat = (content: string, more = {}) =>
    server.openai.chat.completions.create({
      model: "",
      messages: [{ role: "user", content }],
      temperature: 0,
      max_tokens: 60,
      ...more,
    });

  test("OpenAI's prediction gives drafts, and the usage counts them", async () => {
    const question = "Why is the sky blue?";
    const plain = await chat(question, { cache_prompt: false });
    expect(plain.usage.completion_tokens_details.accepted_prediction_tokens).toBeUndefined();
    const text = plain.choices[0].message.content;
    const predicted = (content) => chat(question, { cache_prompt: false, prediction: { type: "content", content } });
    const right = await predicted([{ type: "text", text }]);
    expect(right.choices[0].message.content.slice(0, 30)).toBe(text.slice(0, 30));
    expect(right.usage.completion_tokens_details.accepted_prediction_tokens).toBeGreaterThan(5);
    const { completion_tokens_details: wrong } = (await predicted(`${text.split(" ")[0]} ${TEXT}`)).usage;
    expect(wrong.rejected_prediction_tokens).toBeGreaterThan(0);
    expect(wrong.accepted_prediction_tokens).toBeLessThan(3);
  });

  test("the text that a grammar forces is drafted", async () => {
    const forced = " Paris, a city on the river Seine with more than two million people";
    const { content, timings } = await server.json("/completion", {
      prompt: "The capital of France is",
      grammar: `root ::= "${forced}"`,
      temperature: 0,
      cache_prompt: false,
    });
    expect(content).toBe(forced);
    expect(timings.draft_n_accepted).toBeGreaterThan(8);
  });

  test("an earlier reply gives drafts, but not across salts, to a seed, or once the cache is erased", async () => {
    const prompt = "Once upon a time, in a small";
    const story = (more = {}) => server.json("/completion", { prompt, n_predict: 40, temperature: 0, ...more });
    const accepted = async (more = {}) => (await story(more)).timings.draft_n_accepted;
    const { content, timings } = await story({ cache_prompt: false });
    const unaided = timings.draft_n_accepted;
    await story({ prompt: `A tale. ${prompt}${content}`, n_predict: 1, cache_salt: "a" });
    expect(await accepted({ cache_salt: "a" })).toBeGreaterThan(unaided + 8);
    for (const more of [{ cache_salt: "b" }, { seed: 1 }, { cache_prompt: false }]) {
      expect(await accepted({ cache_salt: "a", ...more })).toBeLessThan(unaided + 4);
    }
    expect((await server.post("/slots/0?action=erase", {})).status).toBe(200);
    expect(await accepted({ cache_salt: "a" })).toBeLessThan(unaided + 4);
  });

  test.each([{ seed: 7, temperature: 0.8 }, { temperature: 0 }])(
    "%j gets the same numbers each time",
    async (sampling) => {
      const body = {
        prompt: `${TEXT}${TEXT}`,
        n_predict: 50,
        n_probs: 1,
        cache_salt: JSON.stringify(sampling),
        ...sampling,
      };
      const numbers = async () => (await server.json("/completion", body)).completion_probabilities;
      await numbers();
      const second = await numbers();
      await server.json("/completion", { ...body, prompt: `${body.prompt}The` });
      expect(await numbers()).toEqual(second);
    },
  );
});

describe("a hybrid model that repeats itself", () => {
  const looping = (seed: string) => ({
    prompt: tokensOf(seed, 40),
    n_predict: 120,
    temperature: 0,
    n_probs: 2,
    // A cycle, which the limit on its length breaks now and then, so that drafts are taken back too.
    grammar: 'root ::= ("[" [a] [b] [c] [d] [e] [f] [g] [h] [i] [j] [k] [0-9] "]")+',
  });

  test("takes drafts, alone and in parallel, and agrees with drafts off", async () => {
    const flags = ["-m", await syntheticModel("hybrid"), "-c", "2048"];
    await using off = await startServer([...flags, "--spec-type", "none"]);
    await using on = await startServer(flags);
    const bodies = ["a", "b", "c"].map(looping);
    const alone = await on.json("/completion", bodies[0]);
    const together = await Promise.all(bodies.map((body) => on.json("/completion", body)));
    for (const [index, reply] of [...together, alone].entries()) {
      const expected = await off.json("/completion", bodies[index % 3]);
      expectAgreement(stepsOf(reply.completion_probabilities), stepsOf(expected.completion_probabilities));
      expect(reply.timings.draft_n_accepted).toBeGreaterThan(10);
    }
    expect(alone.timings.draft_n).toBeGreaterThan(alone.timings.draft_n_accepted);
  });

  test("on llama.cpp's kernels keeps no more copies of its state than the bound on a draft", async () => {
    const path = await syntheticModel("hybrid");
    const settings = { ...DEFAULT_SETTINGS, path, device: "cpu", contextSize: 1024, kernels: "off" };
    const bytes = async (draft) => totalOf((await planMemory({ ...settings, draft })).uses, "kv");
    const [none, two] = [await bytes({ kind: "none" }), await bytes({ kind: "ngram", maxTokens: 2 })];
    expect(two).toBeGreaterThan(none);
    expect((await bytes({ kind: "ngram" })) - none).toBe(7.5 * (two - none));
  });
});

test.skipIf(!SOFTWARE_DRIVER)("on Vulkan a file's own head is loaded with no flag", async () => {
  const flags = ["-m", await syntheticModel("deep-hybrid-mtp"), "-c", "256", "--kernels", "off", "--warm", "off"];
  await using server = await startServer(flags, { env: ON_SOFTWARE_DEVICE });
  expect(mappedLibraries(workerOf(server))).toContain("libengine-draft.so");
});
