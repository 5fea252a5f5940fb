import { expect, test } from "bun:test";
import { Random } from "../../src/common/support/random.ts";
import { randomWords } from "../../src/models/synthetic/words.ts";
import { dataUrl } from "../server/api/images.ts";
import { type Server, until } from "../support/engine.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { disc } from "../support/pictures.ts";
import { tokensOf } from "../support/requests.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { begin, resume, TO_TAIL } from "../worker/cache/conversation.ts";
import { machineWith } from "./double.ts";
import { greedy } from "./traffic.ts";

const SHARE = 8192;
const SIZED = ["-np", "2", "-c", `${2 * SHARE}`];
const [DIVIDED, JOINED] = [`each slot has a KV pool of ${SHARE} tokens`, "now share one KV pool"];

const machine = await machineWith("rocm");
const dense = ["-m", await syntheticModel("dense")];
const onRocm = [...dense, "--device", "rocm"];

const complete = (server: Server, prompt: number[], tokens: number) =>
  greedy(server, prompt, tokens, { ignore_eos: true });

test.each([
  ["into shares that nobody asked for and that an agent would outgrow", [...onRocm, "-c", "65536"]],
  ["into short shares", [...onRocm, "-np", "4", "-c", "16384"]],
  ["under --kv-unified", [...onRocm, ...SIZED, "--kv-unified"]],
  ["where that would turn the RAM tier off", [...onRocm, ...SIZED, "-fa", "off"]],
  ["for a sliding window", ["-m", await syntheticModel("sliding"), "--device", "rocm", ...SIZED]],
  ["on the built-in runtime", [...dense, "--device", "cpu", ...SIZED]],
])("a context is not divided %s", async (_, flags) => {
  await using server = await machine.serve(flags);
  expect((await complete(server, tokensOf("a", 40), 4)).tokens).toHaveLength(4);
  expect(server.log()).not.toContain("each slot has");
});

test("with no flags each slot has a pool as large as the context, and numbers do not depend on other prompts", async () => {
  await using server = await machine.serve(onRocm);
  const { default_generation_settings } = await (await fetch(`${server.url}/props`)).json();
  expect(server.log()).toContain(`each slot has a KV pool of ${default_generation_settings.n_ctx} tokens`);
  const numbersAfter = async (other: number[]) => {
    await complete(server, other, 1);
    return (await greedy(server, tokensOf("a", 70), 4, { cache_prompt: false })).completion_probabilities;
  };
  expect(await numbersAfter(tokensOf("b", 333))).toEqual(await numbersAfter(tokensOf("c", 41)));
});

test("nor on a device that is wrong over several pools, and the server says so", async () => {
  await using server = await (await machineWith("rocm")).serve([...onRocm, ...SIZED], { DOUBLE_FAULT: "pools" });
  expect(server.log()).toContain("fails with a KV pool for each slot");
  expect(server.log()).not.toContain(DIVIDED);
});

test("a prompt beyond its share joins the pools, and prompts come back from the disk cache", async () => {
  await using server = await machine.serve([...onRocm, ...SIZED, "--cache-disk", "256"]);
  const { default_generation_settings } = await (await fetch(`${server.url}/props`)).json();
  expect(default_generation_settings.n_ctx).toBe(2 * SHARE);
  await begin(server, "a");
  expect(server.log()).toContain(DIVIDED);
  expect(server.log()).not.toContain(JOINED);

  expect((await complete(server, tokensOf("long", SHARE), 4)).tokens).toHaveLength(4);
  expect(server.log()).toContain(JOINED);
  expect(await resume(server, "a")).toBe(TO_TAIL);
});

test.each(["dense", "hybrid"] as const)(
  "a reply of a %s model grows past its share, and it and a stream beside it are as in one pool",
  async (shape) => {
    const flags = ["-m", await syntheticModel(shape), "--device", "rocm", ...SIZED, "--cache-disk", "256"];
    const prompt = tokensOf("long", SHARE - 8);
    const replies = [];
    for (const layout of [[], ["--kv-unified"]]) {
      await using server = await machine.serve([...flags, ...layout]);
      await complete(server, prompt, 1);
      const both = await Promise.all([complete(server, tokensOf("short", 50), 200), complete(server, prompt, 24)]);
      expect(both.map(({ tokens }) => tokens.length)).toEqual([200, 24]);
      expect(await server.metric("engine_worker_restarts_total")).toBe(0);
      expect(server.log().includes(JOINED)).toBe(layout.length === 0);
      if (layout.length === 0) expect(await server.metric("engine_restored_tokens_total")).toBeGreaterThan(8000);
      replies.push(both.map((reply) => stepsOf(reply.completion_probabilities)));
    }
    for (const index of [0, 1]) expectAgreement(replies[0][index], replies[1][index]);
  },
);

test("a conversation with images is saved from its share, and comes back in either layout", async () => {
  const seeing = ["-m", await syntheticModel("mrope"), "--mmproj", await syntheticModel("mrope-projector")];
  const flags = [...seeing, "--device", "rocm", ...SIZED, "--cache-disk", "256"];
  const image = { type: "image_url", image_url: { url: dataUrl(disc("red", 160, 96)) } };
  const text = (seed: string) => ({ type: "text", text: randomWords(200, new Random(seed)) });
  const messages = [{ role: "user", content: [text("a"), image, text("b"), image, text("c")] }];
  async function ask(server: Server) {
    const request = { messages, max_tokens: 8, temperature: 0, logprobs: true, top_logprobs: 2 };
    const { choices } = await server.json("/v1/chat/completions", request);
    return {
      steps: stepsOf(choices[0].logprobs.content),
      restored: await server.metric("engine_restored_tokens_total"),
    };
  }

  await using first = await machine.serve(flags);
  const expected = await ask(first);
  await complete(first, tokensOf("long", SHARE), 1);
  const joined = await ask(first);
  await first.stop();
  await using second = await machine.serve(flags);
  expect(second.log()).toContain(DIVIDED);
  for (const { steps, restored } of [joined, await ask(second)]) {
    expect(restored).toBeGreaterThan(512);
    expectAgreement(steps, expected.steps);
  }
});

test("a prompt that another device has computed goes into a share", async () => {
  const split = ["--prefill-device", "cpu", "--prefill-min-tokens", "512"];
  await using server = await machine.serve([...onRocm, ...SIZED, ...split]);
  await until(() => /long prompts go to|warning/.test(server.log()));
  expect(server.log()).toContain(DIVIDED);
  const prompt = tokensOf("a", 1100);
  const before = await server.metric("engine_restored_tokens_total");
  const reply = await greedy(server, prompt, 8);
  expect(await server.metric("engine_restored_tokens_total")).toBe(before + 1024);
  await using plain = await machine.serve([...onRocm, ...SIZED]);
  const expected = await greedy(plain, prompt, 8);
  expectAgreement(stepsOf(reply.completion_probabilities), stepsOf(expected.completion_probabilities));
});
