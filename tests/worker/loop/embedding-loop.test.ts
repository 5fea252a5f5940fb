import { expect, test } from "bun:test";
import { EmbeddingLoop } from "../../../src/worker/loop/embedding-loop.ts";
import { Outbox } from "../../../src/worker/loop/outbox.ts";

/** Runs a loop between test doubles, with one step of warm-up to do. Gives the loop, and what it has done. */
function open() {
  const done: string[] = [];
  const warmed = Promise.withResolvers<void>();
  const warmUp = {
    pending: true,
    step() {
      warmUp.pending = false;
      done.push("warm");
      warmed.resolve();
    },
  };
  const context = {
    facts: { batchSize: 8 },
    embed(inputs) {
      done.push("embed");
      return inputs.map((input) => Float32Array.from(input));
    },
  };
  const loop = new EmbeddingLoop(context, { inputs: 4, tokens: 8 }, { warmUp, outbox: new Outbox(() => {}) });
  void loop.run();
  return { loop, done, warmed: warmed.promise };
}

test("warm-up runs neither before the request that a load was for, nor between requests that follow each other", async () => {
  const { loop, done } = open();
  for (const id of [1, 2, 3]) {
    expect(await loop.embed(id, [[id]])).toEqual([Float32Array.of(id)]);
    await Bun.sleep(5);
  }
  expect(done).toEqual(["embed", "embed", "embed"]);
});

test("with no request, warm-up begins by itself", async () => {
  const { done, warmed } = open();
  await warmed;
  expect(done).toEqual(["warm"]);
});
