import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { type Server, startServer } from "../support/engine.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { narrowModel } from "../support/narrow-models.ts";

/** Text that differs with the seed and does not repeat itself. One byte is one token. */
function text(length: number, seed: number): string {
  const blocks = Array.from({ length: Math.ceil(length / 12) }, (_, index) =>
    Bun.hash(`${seed} ${index}`).toString(36),
  );
  return blocks.join(" ").slice(0, length);
}

async function chat(server: Server, turns: string[], more: object = {}) {
  const messages = turns.map((content, index) => ({ role: index % 2 ? "assistant" : "user", content }));
  const body = { messages, temperature: 0, max_tokens: 24, logprobs: true, top_logprobs: 2, ...more };
  const { choices, timings } = await server.json("/v1/chat/completions", body);
  return { steps: stepsOf(choices[0].logprobs.content), content: choices[0].message.content, cached: timings.cache_n };
}

async function expectAsUncached(
  server: Server,
  turns: string[],
  reply: Awaited<ReturnType<typeof chat>>,
  tolerance?: number,
) {
  const reference = await chat(server, turns, { cache_prompt: false, max_tokens: reply.steps.length });
  expect(reference.cached).toBe(0);
  expectAgreement(reply.steps, reference.steps, tolerance);
}

// Rounding K and V to 8 bits makes a small difference in batching a larger one.
const QUANTIZED_TOLERANCE = 0.2;

describe.each([
  ["dense", [], undefined],
  // The least rounding can flip a close choice of expert, so this one runs in full precision.
  ["moe", ["-ctk", "f32", "-ctv", "f32", "-fa", "off"], undefined],
  ["sliding", [], undefined],
  ["hybrid", [], undefined],
  ["recurrent", [], undefined],
  ["zaya", ["-ctk", "f32", "-ctv", "f32", "-fa", "off"], undefined],
  ["zamba2", [], undefined],
  ["dense", ["-ctk", "q8_0", "-ctv", "q8_0", "-fa", "on"], QUANTIZED_TOLERANCE],
] as const)("a %s model with the flags %j agrees with an uncached run", (shape, flags, tolerance) => {
  let server: Server;
  beforeAll(async () => {
    server = await startServer(["-m", await narrowModel(shape), "--device", "cpu", "-c", "1024", ...flags]);
  });
  afterAll(() => server.stop());

  test("on the next turn, and after an edited one", async () => {
    const opening = [text(200, 1)];
    const next = [...opening, (await chat(server, opening)).content, text(100, 2)];
    const continued = await chat(server, next);
    const edited = next.with(2, text(90, 3));
    const afterEdit = await chat(server, edited);
    expect(continued.cached).toBeGreaterThan(200);
    expect(afterEdit.cached).toBeGreaterThan(200);
    await expectAsUncached(server, next, continued, tolerance);
    await expectAsUncached(server, edited, afterEdit, tolerance);
  });

  test("when simultaneous requests share a prompt", async () => {
    const prompts = [4, 5, 6, 7].map((seed) => [text(600, 10) + text(20, seed)]);
    const replies = await Promise.all(prompts.map((turns) => chat(server, turns)));
    // Where there are checkpoints, the second to arrive may find the first already past the point where they part.
    expect(replies.filter(({ cached }) => cached >= 500).length).toBeGreaterThanOrEqual(2);
    for (const [index, turns] of prompts.entries()) await expectAsUncached(server, turns, replies[index], tolerance);
  });

  test("after a preemption", async () => {
    const prompts = [20, 21, 22].map((seed) => [text(150, seed)]);
    const replies = await Promise.all(prompts.map((turns) => chat(server, turns, { max_tokens: 400 })));
    expect(await server.metric("engine_preemptions_total")).toBeGreaterThan(0);
    for (const [index, turns] of prompts.entries()) await expectAsUncached(server, turns, replies[index], tolerance);
  });
});

test.each(["dense", "sliding", "hybrid"] as const)(
  "a %s model reuses its own slot without unified KV",
  async (shape) => {
    await using server = await startServer(["-m", await narrowModel(shape), "--device", "cpu", "--no-kv-unified"]);
    const conversations = [1, 2, 3].map((seed) => [text(200, seed), "Yes.", text(80, 9)]);
    await Promise.all(conversations.map((turns) => chat(server, turns)));
    const edits = conversations.map((turns) => turns.with(2, text(70, 8)));
    const replies = await Promise.all(edits.map((turns) => chat(server, turns)));
    expect(Math.min(...replies.map(({ cached }) => cached))).toBeGreaterThan(200);
    for (const [index, turns] of edits.entries()) await expectAsUncached(server, turns, replies[index]);
  },
);

// A hybrid has a checkpoint at the end of a turn, however soon the first request finishes.
test.each([
  ["dense", "start", (ending: string) => [text(300, 5) + ending]],
  ["dense", "turns", (ending: string) => [text(300, 5), "Yes.", ending]],
  ["hybrid", "turns", (ending: string) => [text(300, 5), "Yes.", ending]],
] as const)("without unified KV, requests to a %s model copy their common %s", async (shape, _, endingIn) => {
  await using server = await startServer(["-m", await narrowModel(shape), "--device", "cpu", "--no-kv-unified"]);
  const conversations = [1, 2, 3].map((seed) => endingIn(text(40, seed)));
  const replies = await Promise.all(conversations.map((turns) => chat(server, turns)));
  expect(replies.filter(({ cached }) => cached >= 300)).toHaveLength(2);
  for (const [index, turns] of conversations.entries()) await expectAsUncached(server, turns, replies[index]);
});

test("a model in shards answers as the whole file does", async () => {
  await using whole = await startServer(["-m", await narrowModel("dense"), "--device", "cpu"]);
  await using sharded = await startServer(["-m", await narrowModel("dense", { shards: 3 }), "--device", "cpu"]);
  expect(await chat(sharded, ["Hello"])).toEqual(await chat(whole, ["Hello"]));
});
