import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { join } from "node:path";
import { readGguf, readTensor } from "../../../src/models/gguf/read.ts";
import type { KnownTensorType } from "../../../src/models/gguf/tensor-types.ts";
import { writeGguf } from "../../../src/models/gguf/write.ts";
import { freePort, runEngine, type Server, scratchFolder, startServer } from "../../support/engine.ts";
import { startPeer } from "../../support/peer.ts";
import { realModel } from "../../support/real-models.ts";

const QUERY = "What is the capital of France?";

/** What `transformers` 5.17 scores each document for the query with ms-marco-MiniLM-L6-v2. */
const REFERENCE = new Map([
  ["Paris is the capital of France.", 8.5],
  ["Crème brûlée needs eggs.", -11.14],
  ["Lyon is a large city in France, on the Rhône.", -2.1],
  ["Berlin is the capital of Germany.", -2.54],
  ["The French government sits in Paris, as it has for centuries. ".repeat(30), -5.9],
]);
const TEXTS = [...REFERENCE.keys()];

const dot = (a: number[], b: number[]) => a.reduce((sum, value, index) => sum + value * b[index], 0);

describe("an embedder", () => {
  let server: Server;
  beforeAll(async () => {
    server = await startServer(["-m", (await realModel("embedding")).path, "--embeddings"]);
  });
  afterAll(() => server.stop());

  const embed = async (input: string[]) =>
    (await server.openai.embeddings.create({ model: "any", input })).data.map(({ embedding }) => embedding);

  test("gives llama-server's vectors", async () => {
    const { path } = await realModel("embedding");
    await using peer = await startPeer(["-m", path, "--embeddings"]);
    const input = [...TEXTS, "我想在apple工作 🦙", ""];
    const theirs = await peer.json("/v1/embeddings", { input });

    const ours = await embed(input);
    expect(ours).toHaveLength(input.length);
    for (const [index, vector] of ours.entries()) {
      expect(dot(vector, vector)).toBeCloseTo(1, 4);
      expect(dot(vector, theirs.data[index].embedding)).toBeGreaterThan(0.999);
    }
  });

  test("keeps the order of a batch that takes several steps", async () => {
    const input = Array.from({ length: 300 }, (_, index) => `${index}`);
    const batch = await embed(input);
    for (const index of [0, 150, 299])
      expect(dot(batch[index], (await embed([input[index]]))[0])).toBeGreaterThan(0.999);
  });

  test("gives the same vectors when a batch of the same size is divided differently, which reuses its graph", async () => {
    const [first, second] = await embed([TEXTS[0], TEXTS[2]]);
    const swapped = await embed([TEXTS[2], TEXTS[0]]);
    expect(dot(first, second)).toBeLessThan(0.9);
    expect(dot(swapped[0], second)).toBeGreaterThan(0.9999);
    expect(dot(swapped[1], first)).toBeGreaterThan(0.9999);
  });

  test("takes an input of the model's whole length, and names one that is longer", async () => {
    expect((await server.json("/v1/embeddings", { input: "word ".repeat(510) })).usage.prompt_tokens).toBe(512);
    await expect(embed(["short", "word ".repeat(511)])).rejects.toThrow(/400.*input\[1\] comes to 513 tokens/);
  });
});

describe("a reranker", () => {
  test("scores as its reference implementation does", async () => {
    await using server = await startServer(["-m", (await realModel("reranker")).path, "--reranking"]);
    const { results } = await server.json("/v1/rerank", { query: QUERY, documents: TEXTS });
    expect(results.map(({ index }: { index: number }) => index)).toEqual([0, 2, 3, 4, 1]);
    const expected = [...REFERENCE.values()];
    for (const { index, relevance_score } of results)
      expect(Math.abs(relevance_score - expected[index])).toBeLessThan(0.15);
    // These two batches have one size, so the second reuses the first's graph.
    for (const order of [
      [0, 2],
      [2, 0],
    ]) {
      const pair = await server.json("/v1/rerank", { query: QUERY, documents: order.map((index) => TEXTS[index]) });
      for (const { index, relevance_score } of pair.results)
        expect(Math.abs(relevance_score - expected[order[index]])).toBeLessThan(0.15);
    }
  });

  test("without its pooler, as llama.cpp's converter writes it, is refused at start-up", async () => {
    const { metadata, tensors } = await readGguf((await realModel("reranker")).path);
    const path = join(scratchFolder(), "no-pooler.gguf");
    const kept = tensors
      .filter(({ name }) => name !== "cls.weight" && name !== "cls.bias")
      .map((tensor) => ({
        ...tensor,
        type: tensor.type as KnownTensorType,
        async *chunks() {
          yield await readTensor(tensor);
        },
      }));
    await writeGguf(path, metadata, kept);
    const { code, stderr } = await runEngine(["serve", "-m", path, "--reranking", "--port", `${freePort()}`]);
    expect([code, stderr]).toEqual([1, expect.stringContaining("without its pooler")]);
  });
});
