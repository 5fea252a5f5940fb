import { expect, test } from "bun:test";
import { join } from "node:path";
import { sum } from "../../src/bench/statistics.ts";
import { readGguf } from "../../src/models/gguf/read.ts";
import { elementCount } from "../../src/models/gguf/tensor-types.ts";
import { SHAPES } from "../../src/models/synthetic/shapes.ts";
import { randomWords } from "../../src/models/synthetic/words.ts";
import { writeSynthetic } from "../../src/models/synthetic/write.ts";
import { fileSha256 } from "../../src/support/hash.ts";
import { Random } from "../../src/support/random.ts";
import { scratchFolder } from "../support/engine.ts";
import { startPeer } from "../support/peer.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

async function llamaServer(model: string, ...flags: string[]) {
  const peer = await startPeer(["-m", model, "-c", "1024", ...flags]);
  const greedy = (prompt: unknown, n_predict: number, more = {}) =>
    peer.json("/completion", { prompt, n_predict, temperature: 0, cache_prompt: false, return_tokens: true, ...more });
  return { ...peer, greedy };
}

const TEXT = randomWords(200, new Random("text"));

test.each(["dense", "moe", "sliding", "hybrid", "recurrent", "mrope"] as const)(
  "%s writes varied, printable text whose odds depend on the first token",
  async (shape) => {
    await using server = await llamaServer(await syntheticModel(shape));
    const { content, tokens } = await server.greedy(TEXT, 40);
    expect(content).toMatch(/^[ -~\n]+$/);
    expect(new Set(tokens).size).toBeGreaterThan(20);

    async function odds(start: string): Promise<Map<number, number>> {
      const [{ top_logprobs }] = (await server.greedy(`${start} ${TEXT}`, 1, { n_probs: 200 }))
        .completion_probabilities;
      return new Map(top_logprobs.map(({ id, logprob }: { id: number; logprob: number }) => [id, logprob]));
    }
    const [one, other] = [await odds("a"), await odds("b")];
    const changes = [...one].slice(0, 10).map(([id, logprob]) => Math.abs(logprob - Number(other.get(id))));
    expect(Math.max(...changes)).toBeGreaterThan(0.1);
  },
);

test("token N is byte N, and a benchmark's word or a template's marker is one token", async () => {
  await using server = await llamaServer(await syntheticModel("dense", { template: "{{ '<|own|>' }}" }));
  const tokensOf = async (content: string) => (await server.json("/tokenize", { content })).tokens;
  expect(await tokensOf("A\n\u00ad€")).toEqual([...Buffer.from("A\n\u00ad€")]);
  expect(await tokensOf(` ${TEXT}<|own|>`)).toHaveLength(201);
});

test("a quantized model in shards runs with flash attention and a q8_0 cache", async () => {
  const model = await syntheticModel("moe", { type: "Q4_0", headType: "Q6_K", shards: 3 });
  expect((await readGguf(model)).files).toHaveLength(3);
  await using server = await llamaServer(model, "-fa", "on", "-ctk", "q8_0", "-ctv", "q8_0");
  expect(new Set((await server.greedy(TEXT, 40)).tokens).size).toBeGreaterThan(20);
});

test("an MTP head has some drafts accepted, the same ones inside the model and beside it", async () => {
  const mtp = ["--spec-type", "draft-mtp"];
  await using inside = await llamaServer(await syntheticModel("hybrid-mtp"), ...mtp);
  await using beside = await llamaServer(
    await syntheticModel("hybrid"),
    "-md",
    await syntheticModel("mtp-head"),
    ...mtp,
  );
  const { content, timings } = await inside.greedy("hello", 100);
  expect(timings.draft_n_accepted).toBeWithin(5, timings.draft_n);
  const same = { content, timings: { draft_n_accepted: timings.draft_n_accepted } };
  expect(await beside.greedy("hello", 100)).toMatchObject(same);
});

test("the DFlash drafter drafts for the dense model", async () => {
  const drafter = ["-md", await syntheticModel("dflash"), "--spec-type", "draft-dflash"];
  await using server = await llamaServer(await syntheticModel("dense"), ...drafter);
  expect((await server.greedy("hello", 20)).timings.draft_n).toBeGreaterThan(0);
});

test.each(["mrope", "sliding"] as const)("with its projector, %s answers two images differently", async (shape) => {
  await using server = await llamaServer(
    await syntheticModel(shape),
    "--mmproj",
    await syntheticModel(`${shape}-projector`),
  );
  async function answer(step: number): Promise<string> {
    const pixels = Uint8Array.from({ length: 64 * 48 * 3 }, (_, index) => index * step);
    const url = `data:image/ppm;base64,${Buffer.concat([Buffer.from("P6 64 48 255\n"), pixels]).toBase64()}`;
    const messages = [{ role: "user", content: [{ type: "image_url", image_url: { url } }] }];
    const { choices } = await server.json("/v1/chat/completions", { messages, max_tokens: 10, temperature: 0 });
    return choices[0].message.content;
  }
  expect(await answer(1)).not.toBe(await answer(7));
});

test("the Laya model's odds depend on the text", async () => {
  await using server = await llamaServer(await syntheticModel("laya"));
  const questions = { kind: { type: "choice", instructions: "Which kind?", criteria: { code: "a", prose: "b" } } };
  const odds = async (state: string) =>
    (await server.json("/v1/systemone", { state, questions })).answers.kind.probabilities;
  expect((await odds("return 1;")).code).not.toBeCloseTo((await odds(TEXT)).code, 3);
});

test("the seed alone decides the bytes", async () => {
  async function hashWith(seed: number): Promise<string> {
    const path = join(scratchFolder(), "model.gguf");
    await writeSynthetic(path, "dense", { seed });
    return fileSha256(path);
  }
  expect(await hashWith(1)).toBe(await hashWith(1));
  expect(await hashWith(1)).not.toBe(await hashWith(2));
});

test("a stamped model keeps its head off Q4_0, and nothing but Q4_0 can be stamped", async () => {
  const { metadata, tensors } = await readGguf(await syntheticModel("dense", { type: "Q4_0", hadamard: true }));
  expect(metadata.number("onebit.hadamard_q4_0")).toBe(32);
  expect(tensors.find(({ name }) => name === "output.weight")?.type).toBe("Q6_K");
  await expect(syntheticModel("dense", { hadamard: true })).rejects.toThrow("--type Q4_0");
});

test.each([
  ["qwen3-0.6b", 0.6],
  ["qwen3-8b", 8.2],
  ["qwen3-30b-a3b", 30.5],
  ["zaya1-8b", 8.6],
  ["zamba2-2.7b", 3],
] as const)("%s has %d billion parameters", (name, billions) => {
  const { weights } = SHAPES[name].blueprint(151_936);
  expect(sum(weights.map(({ shape }) => elementCount(shape))) / 1e9).toBeCloseTo(billions, 1);
});
