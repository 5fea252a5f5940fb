import { expect, test } from "bun:test";
import { join } from "node:path";
import { pristineSource } from "../../scripts/build/llama-source.ts";
import { fileSha256 } from "../../src/common/support/hash.ts";
import { Random } from "../../src/common/support/random.ts";
import { GiB } from "../../src/common/support/units.ts";
import { Metadata } from "../../src/models/gguf/metadata.ts";
import { readGguf } from "../../src/models/gguf/read.ts";
import { elementCount, tensorBytes } from "../../src/models/gguf/tensor-types.ts";
import type { TensorSource } from "../../src/models/gguf/write.ts";
import { SHAPES } from "../../src/models/synthetic/shapes.ts";
import { randomWords } from "../../src/models/synthetic/words.ts";
import { syntheticContents, writeSynthetic } from "../../src/models/synthetic/write.ts";
import { sum } from "../../src/tools/bench/statistics.ts";
import { startPeer } from "../support/peer.ts";
import { scratchFolder } from "../support/scratch.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

async function llamaServer(model: string, ...flags: string[]) {
  const peer = await startPeer(["-m", model, "-c", "1024", ...flags]);
  const greedy = (prompt: unknown, n_predict: number, more = {}) =>
    peer.json("/completion", { prompt, n_predict, temperature: 0, cache_prompt: false, return_tokens: true, ...more });
  return { ...peer, greedy };
}

const TEXT = randomWords(200, new Random("text"));

const PUBLISHED_ARCHITECTURES = ["hybrid-moe", "gpt-oss", "gemma4", "gemma4-moe", "latent"] as const;
/** Some of their matrices have rows that are too short for a K-quant. */
const SPARSE_ARCHITECTURES = ["flash-next", "deepseek4"] as const;

test.each([
  "dense",
  "moe",
  "sliding",
  "hybrid",
  "recurrent",
  "mrope",
  ...PUBLISHED_ARCHITECTURES,
  ...SPARSE_ARCHITECTURES,
] as const)("%s writes varied, printable text whose odds depend on the first token", async (shape) => {
  await using server = await llamaServer(await syntheticModel(shape));
  const { content, tokens } = await server.greedy(TEXT, 40);
  expect(content).toMatch(/^[ -~\n]+$/);
  expect(new Set(tokens).size).toBeGreaterThan(20);

  async function odds(start: string): Promise<Map<number, number>> {
    const [{ top_logprobs }] = (await server.greedy(`${start} ${TEXT}`, 1, { n_probs: 200 })).completion_probabilities;
    return new Map(top_logprobs.map(({ id, logprob }: { id: number; logprob: number }) => [id, logprob]));
  }
  const [one, other] = [await odds("a"), await odds("b")];
  const changes = [...one].slice(0, 10).map(([id, logprob]) => Math.abs(logprob - Number(other.get(id))));
  // Rounding alone changes them by thousandths. Two of the published architectures reach only 0.07.
  expect(Math.max(...changes)).toBeGreaterThan(PUBLISHED_ARCHITECTURES.includes(shape) ? 0.05 : 0.1);
});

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

const bytesOf = (tensors: TensorSource[]) => sum(tensors.map(({ type, shape }) => tensorBytes(type, shape)));

test.each([
  ["qwen3.8-27b", 16.4, { Q5_K: 47, IQ4_XS: 19, Q6_K: 17, Q4_K: 13, IQ4_NL: 2, Q3_K: 1, IQ3_S: 1 }],
  ["qwen3.6-35b-a3b", 20.6, { Q4_K: 55, Q5_K: 33, Q8_0: 12 }],
  ["qwen3.6-35b-a3b-iq4", 16.4, { IQ3_S: 52, IQ4_XS: 32, Q8_0: 15 }],
  ["gpt-oss-20b", 11.3, { MXFP4: 84, Q8_0: 16 }],
  ["gemma4-26b-a4b", 15.7, { Q4_K: 51, Q5_1: 34, Q8_0: 15 }],
  ["gemma4-31b", 17.4, { Q4_K: 76, Q6_K: 24 }],
  ["glm-4.7-flash", 16.9, { Q4_K: 78, Q6_K: 22 }],
  ["qwen3.8-flash-next", 102.2, { Q4_K: 41, Q5_1: 27.5, IQ4_NL: 26, Q8_0: 5 }],
  ["deepseek-v4-flash", 80.4, { IQ2_XXS: 55, Q2_K: 35, Q8_0: 8 }],
] as const)("%s has %d GiB, with these percentages in each type: %j", async (name, size, shares) => {
  const { tensors } = await syntheticContents(name);
  expect(bytesOf(tensors) / GiB).toBeCloseTo(size, 1);
  for (const [type, share] of Object.entries(shares)) {
    const bytes = bytesOf(tensors.filter((tensor) => tensor.type === type));
    expect((100 * bytes) / bytesOf(tensors)).toBeWithin(share - 0.9, share + 0.9);
  }
});

test("in the 27B, gate and up share a type in most layers but not in all", async () => {
  const { tensors } = await syntheticContents("qwen3.8-27b");
  const [gates, ups] = [".ffn_gate.", ".ffn_up."].map((kind) => tensors.filter(({ name }) => name.includes(kind)));
  expect(gates.filter(({ type }, layer) => type !== ups[layer].type).length).toBeWithin(4, 20);
});

test("one type replaces a mix, and rows that it cannot divide get llama.cpp's stand-in", async () => {
  const { tensors } = await syntheticContents("gemma4-26b-a4b", { type: "Q4_K", layers: 2 });
  const others = tensors.filter(({ type }) => type !== "Q4_K" && type !== "F32");
  expect(others.map(({ type, shape }) => `${type} ${shape[0]}`)).toEqual([
    "Q5_0 2112",
    "Q5_0 704",
    "Q5_0 2112",
    "Q5_0 704",
  ]);
});

test("a shorter model keeps its pattern of layers, and its MTP layer", async () => {
  const layersWith = (tensors: TensorSource[], kind: string) =>
    tensors.filter(({ name }) => name.endsWith(`.${kind}.weight`)).map(({ name }) => Number(name.split(".")[1]));
  const qwen = await syntheticContents("qwen3.8-27b", { layers: 9 });
  expect(layersWith(qwen.tensors, "attn_q")).toEqual([3, 7, 9]);
  expect(layersWith(qwen.tensors, "nextn.eh_proj")).toEqual([9]);
  const gemma = await syntheticContents("gemma4-31b", { layers: 7 });
  expect(layersWith(gemma.tensors, "attn_v")).toEqual([0, 1, 2, 3, 4, 6]);
});

test.each([
  ["dense", 1, "a real shape"],
  ["qwen3-8b", 37, "has 36 layers"],
  ["qwen3-8b", 1.5, "whole number"],
  ["qwen3.8-27b", 3, "--layers 4 or more"],
  ["zamba2-2.7b", 5, "--layers 6 or more"],
  ["gemma4-31b", 1, "raise --layers"],
  ["glm-4.7-flash", 27, "another model"],
] as const)("%s cannot have %d layers", async (name, layers, message) => {
  await expect(syntheticContents(name, { layers })).rejects.toThrow(message);
});

test("a vocabulary is padded to the real size with distinct ordinary tokens of two words", async () => {
  const vocabulary = join(await pristineSource(), "models/ggml-vocab-qwen2.gguf");
  const { entries, tensors } = await syntheticContents("gemma4-31b", { vocabulary });
  const metadata = new Metadata(entries);
  const tokens = metadata.array("tokenizer.ggml.tokens") ?? [];
  expect(new Set(tokens).size).toBe(262_144);
  expect(tensors[0].shape).toEqual([5376, 262_144]);
  expect(tokens.slice(151_936).filter((text) => !/^(Ġ[a-z]+){2}$/.test(`${text}`))).toEqual([]);
  expect(new Set(metadata.array("tokenizer.ggml.token_type")?.slice(151_936))).toEqual(new Set([1]));
});

test.each(PUBLISHED_ARCHITECTURES)("%s runs with every matrix in Q4_K", async (shape) => {
  const model = await syntheticModel(shape, { type: "Q4_K" });
  expect(new Set((await readGguf(model)).tensors.map(({ type }) => type))).toEqual(new Set(["F32", "Q4_K"]));
  await using server = await llamaServer(model);
  // Greedy text can fall into a loop on any random weights, so this samples.
  const { content, tokens } = await server.greedy(TEXT, 40, { temperature: 0.8, seed: 1 });
  expect(content).toMatch(/^[ -~\n]+$/);
  expect(new Set(tokens).size).toBeGreaterThan(20);
});

test.each([
  ["thin-27b", /RS buffer size = +149\.6\d MiB/],
  ["thin-gemma4-31b", /800\.00 MiB \( *1024 cells, +50 layers/],
] as const)("%s is a small file with the real model's state", async (shape, state) => {
  const model = await syntheticModel(shape);
  expect(Bun.file(model).size).toBeLessThan(30e6);
  await using server = await llamaServer(model, "-v");
  expect((await server.greedy("hello", 4)).content).toMatch(/^[ -~\n]+$/);
  expect(await server.stop()).toMatch(state);
});
