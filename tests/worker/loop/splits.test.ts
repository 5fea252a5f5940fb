import { expect, test } from "bun:test";
import { DEFAULT_SAMPLING } from "../../../src/common/inference/generation.ts";
import { Context } from "../../../src/runtime/core/context.ts";
import { Model } from "../../../src/runtime/core/model.ts";
import { Sampler } from "../../../src/runtime/core/sampler.ts";
import { SplitSlots } from "../../../src/worker/loop/split-slots.ts";
import { splitForAttention, splitForRollback } from "../../../src/worker/loop/splits.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";
import { core } from "../rig.ts";

const PROMPT_LENGTH = 6;
const promptOf = (slot: number) => Array.from({ length: PROMPT_LENGTH }, (_, index) => 97 + 5 * slot + index);

// Slot 0's state lies between those of slots 1 and 2, or 2 and 3, so a micro-batch of those two moves it.
test.each<[string, boolean, order: number[], lengths: Record<number, number>]>([
  ["beside longer drafts", true, [1, 0, 2], { 0: 2, 1: 4, 2: 4 }],
  ["where each slot has its own pool", false, [2, 0, 3], { 0: 4, 2: 4, 3: 4 }],
])("a rejected draft leaves no trace %s", async (_, unifiedKv, order, lengths) => {
  using model = Model.load(core, { path: await syntheticModel("hybrid"), devices: [] });
  using context = new Context(model, { cells: 1024, slots: 4, batchSize: 64, rollback: 3, threads: 1, unifiedKv });
  using sampler = new Sampler(model, { sampling: DEFAULT_SAMPLING, forced: [65, 65, 65] }, [], 0);
  const slots = new SplitSlots(context, (chunks) => splitForRollback(chunks, unifiedKv));
  for (const slot of order) slots.step([{ slot, position: 0, tokens: promptOf(slot), draftCount: 0 }]);
  slots.step(
    order.toSorted().map((slot) => {
      const tokens = Array(lengths[slot]).fill(66);
      return { slot, position: PROMPT_LENGTH, tokens, draftCount: tokens.length - 1, sampler };
    }),
  );

  const after = context.logits([65], { position: PROMPT_LENGTH + 1 });
  slots.trim(0, 0);
  const alone = context.logits([...promptOf(0), 66, 65], { rows: 1 });
  expect(Math.max(...after.map((logit, token) => Math.abs(logit - alone[token])))).toBeLessThan(0.05);
});

test.each<[string, chunks: [position: number, length: number][], slots: number[][]]>([
  [
    "a prompt leaves the streams of long sequences",
    [
      [12_000, 1],
      [0, 500],
      [12_000, 4],
    ],
    [[0, 2], [1]],
  ],
  [
    "a long prompt stays with short streams",
    [
      [300, 1],
      [30_000, 500],
    ],
    [[0, 1]],
  ],
  [
    "short additions to a long prefix stay together",
    [
      [40_000, 30],
      [40_000, 34],
    ],
    [[0, 1]],
  ],
  [
    "prompts of one length stay together",
    [
      [9000, 200],
      [9000, 100],
      [9000, 200],
    ],
    [[0, 2], [1]],
  ],
])("for attention, %s", (_, placed, slots) => {
  const chunks = placed.map(([position, length], slot) => ({ slot, position, tokens: Array(length), draftCount: 0 }));
  expect(splitForAttention(chunks).map((batch) => batch.map(({ slot }) => slot))).toEqual(slots);
});
