import { describe, expect, test } from "bun:test";
import { randomAdapter } from "../support/adapters.ts";
import { runEngine, type Server, startServer } from "../support/engine.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { tokensOf } from "../support/requests.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { cacheFolder } from "../worker/cache/folder.ts";

const MODEL = await syntheticModel("dense");
const FLAGS = ["-m", MODEL, "-c", "4096", "--spec-type", "none"];
const WITH_DISK = [...FLAGS, "--cache-disk", "256"];
const PROMPT = tokensOf("private", 700);

async function complete(server: Server, fields: object = {}, key?: string) {
  const body = { prompt: PROMPT, n_predict: 6, temperature: 0, n_probs: 2, ...fields };
  const response = await server.post("/completion", body, { headers: key ? { "x-api-key": key } : {} });
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error.message);
  return { cached: reply.timings.cache_n, steps: stepsOf(reply.completion_probabilities) };
}

const isCached = async (...request: Parameters<typeof complete>) => (await complete(...request)).cached > 0;

test("a prompt is shared only under the same salt and key, in the pool and on disk", async () => {
  const launch = { env: cacheFolder().env };
  const flags = [...WITH_DISK, "--api-key", "ann,bob"];
  const asked: [object, string][] = [
    [{}, "ann"],
    [{ cache_salt: "x" }, "ann"],
    [{ cache_salt: "x" }, "bob"],
  ];
  {
    await using server = await startServer(flags, launch);
    for (const [fields, key] of asked) expect(await isCached(server, fields, key)).toBe(false);
    for (const [fields, key] of asked) expect(await isCached(server, fields, key)).toBe(true);
  }
  await using server = await startServer(flags, launch);
  expect(await isCached(server, {}, "bob")).toBe(false);
  expect(await isCached(server, { cache_salt: "x" }, "ann")).toBe(true);
});

test("with --share-cache every key finds what the others sent", async () => {
  await using server = await startServer([...FLAGS, "--api-key", "ann,bob", "--share-cache"]);
  await complete(server, {}, "ann");
  expect(await isCached(server, {}, "bob")).toBe(true);
});

test("cache_prompt false leaves nothing in the pool or on disk", async () => {
  const launch = { env: cacheFolder().env };
  {
    await using server = await startServer(WITH_DISK, launch);
    await complete(server, { cache_prompt: false });
    expect((await server.json("/slots/0?action=erase", {})).n_erased).toBe(0);
    await complete(server, { cache_prompt: false });
  }
  await using server = await startServer(WITH_DISK, launch);
  expect(await isCached(server)).toBe(false);
});

test("an idle server takes more choices than its queue holds", async () => {
  await using server = await startServer([...FLAGS, "-np", "2", "--max-queue", "8"]);
  const { choices } = await server.json("/v1/completions", { prompt: "Hi", n: 16, max_tokens: 2 });
  expect(choices).toHaveLength(16);
});

test.each(["dense", "hybrid"] as const)(
  "a %s conversation recomputes nothing among 200 short requests",
  async (shape) => {
    const flags = ["--flags", "-np 4 -c 16384", "--engine-flags", "--cache-ram 0 --cache-disk 0"];
    const model = await syntheticModel(shape);
    const { stdout, stderr } = await runEngine([
      "bench",
      "chatter400",
      "-m",
      model,
      ...flags,
      "-r",
      "1",
      "--no-warm-up",
      "--json",
    ]);
    expect(JSON.parse(stdout).results[0], stderr).toMatchObject({ figure: "recomputed", median: 0 });
  },
);

/** A LoRA adapter of random numbers for the first layer's values, so that it changes what the cache holds. */
const adapter = (seed: string) => randomAdapter(MODEL, "blk.0.attn_v.weight", seed);

describe("with two LoRA adapters", async () => {
  const [first, second] = [await adapter("first"), await adapter("second")];
  const both = [...FLAGS, "--lora", `${first},${second}`];

  async function servedWith(...flags: string[]) {
    await using server = await startServer([...FLAGS, ...flags]);
    return (await complete(server)).steps;
  }

  test("requests with different scales each get what a server with those scales gives, at once and from the cache", async () => {
    const expected = [
      await servedWith(),
      await servedWith("--lora-scaled", `${second}:0.5`),
      await servedWith("--lora", `${first},${second}`),
    ];
    const choices = [{ lora: [{ id: 0, scale: 0 }] }, { lora: [{ id: 1, scale: 0.5 }] }, {}];
    expect(() => expectAgreement(expected[0], expected[1])).toThrow();
    await using server = await startServer(both);
    for (const cached of [0, PROMPT.length - 1]) {
      const replies = await Promise.all(choices.map((fields) => complete(server, fields)));
      for (const [index, reply] of replies.entries()) {
        expectAgreement(reply.steps, expected[index]);
        expect(reply.cached).toBe(cached);
      }
    }
  });

  test("/lora-adapters lists and sets the default scales", async () => {
    await using server = await startServer([...both, "--lora-init-without-apply"]);
    const scales = async () => (await fetch(`${server.url}/lora-adapters`)).json();
    expect(await scales()).toEqual([
      { id: 0, path: first, scale: 0 },
      { id: 1, path: second, scale: 0 },
    ]);
    expectAgreement((await complete(server)).steps, await servedWith());
    expect(await server.json("/lora-adapters", [{ id: 0, scale: 1 }])).toEqual({ success: true });
    expect(await scales()).toMatchObject([{ scale: 1 }, { scale: 0 }]);
    expectAgreement((await complete(server)).steps, await servedWith("--lora", first));
    await expect(complete(server, { lora: [{ id: 2, scale: 1 }] })).rejects.toThrow("there is no LoRA adapter 2");
  });
});
