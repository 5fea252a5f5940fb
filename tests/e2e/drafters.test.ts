import { describe, expect, test } from "bun:test";
import { DEFAULT_SETTINGS, type DraftSettings } from "../../src/common/inference/settings.ts";
import { Random } from "../../src/common/support/random.ts";
import type { ShapeName } from "../../src/models/synthetic/shapes.ts";
import { randomWords } from "../../src/models/synthetic/words.ts";
import { planMemory } from "../../src/server/placement/plan-memory.ts";
import { runEngine, type Server, startServer, until } from "../support/engine.ts";
import { expectAgreement, type Steps, stepsOf } from "../support/greedy.ts";
import { mappedLibraries, workerOf } from "../support/processes.ts";
import { realModel } from "../support/real-models.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { cacheFolder } from "../worker/cache/folder.ts";

const words = (count: number, seed: string) => randomWords(count, new Random(seed));
const SHARED = words(150, "shared");
const PROMPTS = ["a", "b", "c", "d"].map((seed) => `${SHARED} ${words(30, seed)}`);

async function complete(server: Server, prompt: string, tokens = 40) {
  const reply = await server.json("/completion", { prompt, n_predict: tokens, temperature: 0, n_probs: 2 });
  const { cache_n: cached, draft_n: drafted, draft_n_accepted: accepted } = reply.timings;
  return { steps: stepsOf(reply.completion_probabilities), text: reply.content, cached, drafted, accepted };
}

async function computeUndrafted(target: string, prompts: string[], tokens?: number) {
  await using server = await startServer(["-m", target, "-c", "2048", "-np", "1", "--spec-type", "none"]);
  return await Promise.all(prompts.map(async (prompt) => (await complete(server, prompt, tokens)).steps));
}

const references = new Map<string, Steps[]>();

/** A model's replies with no drafter. They are computed once for all the drafters that it is paired with. */
async function undrafted(...args: Parameters<typeof computeUndrafted>): Promise<Steps[]> {
  const key = JSON.stringify(args);
  const replies = references.get(key) ?? (await computeUndrafted(...args));
  references.set(key, replies);
  return replies;
}

async function pair(target: ShapeName, flag: string, drafter?: ShapeName): Promise<[string, string[]]> {
  const path = await syntheticModel(target);
  return [
    path,
    ["-m", path, "--draft-fixed", "3", ...flag.split(" "), ...(drafter ? [await syntheticModel(drafter)] : [])],
  ];
}

const PAIRS: [target: ShapeName, flag: string, drafter: ShapeName | undefined][] = [
  ["dense", "--model-draft", "dense"],
  ["dense", "--model-draft", "sliding"],
  ["dense", "--no-kv-unified --model-draft", "dense"],
  ["dense", "--dflash", "dflash"],
  ["dense", "--no-kv-unified --dflash", "dflash"],
  ["sliding", "--model-draft", "sliding"],
  ["hybrid", "--model-draft", "dense"],
  ["zaya", "--model-draft", "zaya"],
  ["zamba2", "--model-draft", "zamba2"],
  ["hybrid", "--model-draft", "hybrid"],
  ["hybrid", "--dflash", "dflash"],
  ["hybrid", "--mtp", "mtp-head"],
  ["hybrid-mtp", "--spec-type draft-mtp", undefined],
  ["flash-next", "--mtp", "flash-next-mtp-head"],
  ["flash-next", "--dflash", "dflash"],
  ["deepseek4", "--dflash", "dflash"],
  ["deepseek4-mtp", "--spec-type draft-mtp", undefined],
];

describe.each(PAIRS)("%s with %s %p", (target, flag, drafter) => {
  const expectDrafts = ({ drafted, accepted }: { drafted: number; accepted: number }) => {
    expect(drafted).toBeGreaterThan(0);
    if (drafter === target) expect(accepted / drafted).toBeGreaterThan(0.9);
  };

  test("agrees with undrafted output in parallel, alone and from the cache", async () => {
    const [path, flags] = await pair(target, flag, drafter);
    const expected = await undrafted(path, PROMPTS);
    await using server = await startServer([...flags, "-c", "2048", "-np", "4"]);
    const replies = await Promise.all(PROMPTS.map((prompt) => complete(server, prompt)));
    const again = await complete(server, PROMPTS[0]);
    expect(again.cached).toBeGreaterThanOrEqual(150);
    [...replies, again].forEach((reply, index) => {
      expectAgreement(reply.steps, expected[index % PROMPTS.length]);
      expectDrafts(reply);
    });
  });

  // Without a unified pool each slot has its own cells, and nothing is preempted.
  if (flag.includes("unified")) return;
  test("agrees after preemption in a pool that holds one reply", async () => {
    const [path, flags] = await pair(target, flag, drafter);
    const prompts = ["a", "b", "c"].map((seed) => words(40, seed));
    const expected = await undrafted(path, prompts, 150);
    await using server = await startServer([...flags, "-c", "256", "-np", "3"]);
    const replies = await Promise.all(prompts.map((prompt) => complete(server, prompt, 150)));
    expect(await server.metric("engine_preemptions_total")).toBeGreaterThan(0);
    replies.forEach((reply, index) => {
      expectAgreement(reply.steps, expected[index]);
      expectDrafts(reply);
    });
  });
});

test("a hybrid takes its drafts back while prompts come and go in the slots around it", async () => {
  const [path, flags] = await pair("hybrid", "--model-draft", "dense");
  const prompts = Array.from({ length: 24 }, (_, index) => words(10 + ((index * 17) % 40), `${index}`));
  const expected = await undrafted(path, prompts, 20);
  await using server = await startServer([...flags, "-c", "2048", "-np", "4"]);
  const lengths = prompts.map((_, index) => (index % 3 === 0 ? 20 : 2));
  const replies = await Promise.all(prompts.map((prompt, index) => complete(server, prompt, lengths[index])));
  for (const [index, { steps }] of replies.entries()) expectAgreement(steps, expected[index].slice(0, lengths[index]));
  expect(await server.metric("engine_worker_restarts_total")).toBe(0);
});

test.each(["dense", "sliding", "hybrid"] as const)("%s drafts for itself from a restored prompt", async (shape) => {
  const [, flags] = await pair(shape, "--model-draft", shape);
  const start = () => startServer([...flags, "-c", "2048", "--cache-disk", "256"], { env });
  const { env } = cacheFolder();
  const prompt = words(700, "long");
  await using first = await start();
  const computed = await complete(first, prompt);
  await first.stop();
  await using second = await start();
  const restored = await complete(second, prompt);
  expect(restored.cached).toBeGreaterThan(600);
  expectAgreement(restored.steps, computed.steps);
  expect(restored.accepted / restored.drafted).toBeGreaterThan(0.9);
});

test("a micro-batch shorter than a draft cuts the draft", async () => {
  const [path, flags] = await pair("hybrid", "--dflash", "dflash");
  await using server = await startServer([...flags, "-c", "512", "-np", "1", "-ub", "4"]);
  const { steps, drafted } = await complete(server, SHARED);
  expectAgreement(steps, (await undrafted(path, [SHARED]))[0]);
  expect(drafted).toBeGreaterThan(0);
});

test("a replacement worker goes on drafting", async () => {
  const [path, flags] = await pair("hybrid", "--mtp", "mtp-head");
  const [expected] = await undrafted(path, [SHARED], 600);
  await using server = await startServer([...flags, "-c", "2048"]);
  const reply = complete(server, SHARED, 600);
  await until(async () => (await server.metric("llamacpp:tokens_predicted_total")) > 0);
  process.kill(workerOf(server), "SIGKILL");
  expectAgreement((await reply).steps, expected);
  expect(await server.metric("engine_worker_restarts_total")).toBe(1);
  expect((await complete(server, PROMPTS[0])).drafted).toBeGreaterThan(0);
});

test("SmolLM2 accepts over 90% of its own drafts", async () => {
  const { path } = await realModel("chat", "Q8_0");
  await using server = await startServer(["-m", path, "--model-draft", path, "--draft-fixed", "3", "-c", "512"]);
  const { text, drafted, accepted } = await complete(server, "The capital of France is", 32);
  expect(text).toContain("Paris");
  expect(accepted / drafted).toBeGreaterThan(0.9);
});

test("a model alone loads neither the drafters' library nor the projectors'", async () => {
  await using server = await startServer(["-m", await syntheticModel("dense")]);
  await complete(server, SHARED, 4);
  const libraries = mappedLibraries(workerOf(server));
  expect(libraries).toContain("libllama.so");
  expect(libraries).not.toMatch(/libllama-common|libmtmd/);
});

test("the memory estimate counts a drafter's weights and context, and a head inside the model once", async () => {
  async function estimate(shape: ShapeName, draft: DraftSettings) {
    const path = await syntheticModel(shape);
    const { uses } = await planMemory({ ...DEFAULT_SETTINGS, path, device: "cpu", contextSize: 4096, draft });
    const total = (field: "weights" | "kv") => uses.reduce((sum, use) => sum + use[field], 0);
    return { weights: total("weights"), kv: total("kv") };
  }
  const alone = await estimate("dense", { kind: "none" });
  const paired = await estimate("dense", { kind: "model", path: await syntheticModel("dense") });
  expect(paired.weights).toBe(2 * alone.weights);
  expect(paired.kv).toBeGreaterThanOrEqual(2 * alone.kv);
  const inside = await estimate("hybrid-mtp", { kind: "mtp" });
  expect(inside.weights).toBeLessThanOrEqual(Bun.file(await syntheticModel("hybrid-mtp")).size);
});

test.each<[string, ShapeName, string, Parameters<typeof syntheticModel> | undefined]>([
  ["it knows \\d+ tokens", "dense", "--model-draft", ["dense", { vocabulary: "llama-spm" }]],
  ["it is a projector, not a language model", "dense", "--model-draft", ["mrope-projector"]],
  ["it is a language model, not an MTP head", "hybrid", "--mtp", ["hybrid"]],
  ["it is an MTP head, not a DFlash drafter", "hybrid", "--dflash", ["mtp-head"]],
  ["does not give out the layers", "mrope", "--dflash", ["dflash"]],
  ["has no MTP head", "hybrid", "--spec-type=draft-mtp", undefined],
  ["cannot take a draft back", "recurrent", "--model-draft", ["dense"]],
  ["its recurrent state cannot go back", "dense", "--model-draft", ["hybrid"]],
])("a pair is refused in one line: %s", async (reason, target, flag, drafter) => {
  const file = drafter ? [await syntheticModel(...drafter)] : [];
  const { code, stderr } = await runEngine(["serve", "--port", "0", "-m", await syntheticModel(target), flag, ...file]);
  expect(stderr.trim().split("\n").at(-1)).toMatch(new RegExp(`^error: .*${reason}`));
  expect(code).toBe(1);
});
