import { expect, test } from "bun:test";
import { NgramReader } from "../../../src/worker/loop/ngram-reader.ts";
import { range } from "../scheduler/double.ts";

test("each token's rows are asked for once, a batch ahead, with the two tokens before it", () => {
  const reads = [];
  const reader = new NgramReader((tokens) => reads.push([tokens[0], tokens.at(-1)]), 100);
  const generation = { prompt: { tokens: range(330) } };
  for (const computed of [100, 200, 216, 300, 330]) reader.beforeStep(generation, computed);
  expect(reads).toEqual([
    [98, 199],
    [198, 299],
    [298, 315],
    [314, 329],
  ]);
});
