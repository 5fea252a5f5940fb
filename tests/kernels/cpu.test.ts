import { describe, expect, test } from "bun:test";
import type { Random } from "../../src/common/support/random.ts";
import { ALLOWED_ERROR, type Operation } from "../../src/runtime/kernels/operations.ts";
import { ALL_KERNELS, CPU_PRODUCT_TYPES } from "../../src/runtime/kernels/selection.ts";
import { greedy } from "../backend/traffic.ts";
import { startServer } from "../support/engine.ts";
import { expectAgreement, stepsOf } from "../support/greedy.ts";
import { HAS_CPU_KERNELS } from "../support/processor.ts";
import { realModel } from "../support/real-models.ts";
import { tokensOf } from "../support/requests.ts";
import { syntheticModel } from "../support/synthetic-models.ts";
import { PASSAGE } from "../tools/quality/judged.ts";
import { expectErrorsWithin, onCpu, RUNS, series } from "./compare.ts";
import { RANDOM_OPERATIONS, randomAttention, randomDeltaLayer, randomSparseAttention } from "./random-operations.ts";

function product(kind: "dense" | "experts") {
  return (random: Random, index: number) => {
    const type = CPU_PRODUCT_TYPES[index % CPU_PRODUCT_TYPES.length];
    const width = type.endsWith("K") ? 256 * (1 + random.below(5)) : 32 * (1 + random.below(40));
    const shape = { width, rows: 16 * (1 + random.below(20)), tokens: 1 + random.below(index % 3 ? 14 : 120) };
    return {
      ...RANDOM_OPERATIONS[kind](random, index),
      ...shape,
      type,
      besideTypes: [],
      repacked: type.startsWith("q4"),
    };
  };
}

function attention(random: Random, index: number) {
  const [keyType, valueType] = [index % 2, index % 3].map((other) => (other ? "f16" : "q8_0"));
  return { ...randomAttention(random), keyType, valueType };
}

const againstUpstream = (operations: Operation[]) =>
  expectErrorsWithin(
    ALLOWED_ERROR,
    operations.map((each) => [onCpu(each, ALL_KERNELS), onCpu(each)]),
  );

test("the delta net, which every processor has, gives the result of llama.cpp's operations", async () => {
  const operations = series((random, index) => ({ ...randomDeltaLayer(random), threads: 1 + (index % 3) }), 2 * RUNS);
  await expectErrorsWithin(
    1e-10,
    operations.map((each) => [onCpu(each, ALL_KERNELS), onCpu(each)]),
  );
});

test("sparse attention, which every processor has, gives the result of llama.cpp's under a mask", async () => {
  const operations = series((random, index) => ({ ...randomSparseAttention(random), threads: 1 + (index % 3) }));
  await expectErrorsWithin(
    ALLOWED_ERROR,
    operations.map((each) => [onCpu(each, ALL_KERNELS), onCpu(each)]),
  );
});

/** The log-probabilities of the likeliest tokens, after each of the first words of a passage. */
async function predictions(model: string, ...flags: string[]): Promise<Map<number, number>[]> {
  const words = (await Bun.file(PASSAGE).text()).split(" ");
  await using server = await startServer(["-m", model, "-c", "1024", ...flags]);
  const all = [];
  for (let count = 1; count <= 80; count++) {
    const reply = await greedy(server, words.slice(0, count).join(" "), 1, { n_probs: 20 });
    const [{ top_logprobs }] = reply.completion_probabilities;
    all.push(new Map(top_logprobs.map(({ id, logprob }) => [id, logprob])));
  }
  return all;
}

describe.skipIf(!HAS_CPU_KERNELS)("the CPU's kernels", () => {
  test.each([
    ["dense products", product("dense")],
    ["expert products", product("experts")],
    [
      "choices of no expert",
      (random: Random, index: number) => ({
        ...product("experts")(random, index),
        experts: 4,
        choices: 3,
        skips: true,
      }),
    ],
    ["attention", attention],
  ])("give llama.cpp's result for %s", async (_name, make) => {
    // They round elsewhere, so the same bits would mean that they had not run.
    expect(await againstUpstream(series(make, 4 * RUNS))).not.toContain(0);
  });

  test("leave other types and shapes to llama.cpp", async () => {
    const dense = { kind: "dense", width: 256, rows: 32, tokens: 5 } as const;
    const others: Operation[] = [
      { ...dense, type: "q4_0" },
      { ...dense, type: "q5_K" },
      { ...dense, type: "q8_0", rows: 33 },
      { ...dense, type: "q4_0", rows: 24, repacked: true },
      { ...series(attention)[0], valueType: "q4_0" },
    ];
    expect(await againstUpstream(others)).toEqual(others.map(() => 0));
  });

  test.each([
    ["dense", "Q4_0"],
    ["moe", "Q8_0"],
  ] as const)(
    "give a %s model in %s the same bits on any threads, in any batches, with drafts",
    async (shape, type) => {
      const model = ["-m", await syntheticModel(shape, { type }), "-c", "1024"];
      const prompt = [...tokensOf(90, 1), ...tokensOf(90, 1)];
      async function stepsWith(...flags: string[]) {
        await using server = await startServer([...model, ...flags]);
        return stepsOf((await greedy(server, prompt, 40)).completion_probabilities);
      }
      const plain = await stepsWith("--spec-type", "none");
      expect(await stepsWith("-t", "2", "-ub", "7")).toEqual(plain);
      const upstream = await stepsWith("--kernels", "off");
      expect(upstream).not.toEqual(plain);
      expectAgreement(plain, upstream, 0.15);
    },
  );

  test("are as near to a real model's unquantized predictions as llama.cpp's", async () => {
    const [original, quantized] = [await realModel("chat"), await realModel("chat", "Q8_0")];
    const exact = await predictions(original.path, "--kernels", "off", "-fa", "off", "-ctk", "f32", "-ctv", "f32");
    const distance = (actual: Map<number, number>[]) =>
      Math.hypot(
        ...exact.flatMap((top, at) =>
          [...top].map(([id, logprob]) => (actual[at].get(id) ?? -99) - logprob).slice(0, 5),
        ),
      );
    const ours = distance(await predictions(quantized.path));
    const upstream = distance(await predictions(quantized.path, "--kernels", "off"));
    expect(ours).not.toBe(upstream);
    expect(ours).toBeLessThan(1.2 * upstream);
  });
});
