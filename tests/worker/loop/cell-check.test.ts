import { afterEach, expect, jest, test } from "bun:test";
import fc from "fast-check";
import { DEFAULT_SAMPLING } from "../../../src/common/inference/generation.ts";
import type { ModelSettings } from "../../../src/common/inference/settings.ts";
import { Random } from "../../../src/common/support/random.ts";
import type { ShapeName } from "../../../src/models/synthetic/shapes.ts";
import { checkCells } from "../../../src/worker/loop/cell-check.ts";
import type { DraftRoom } from "../../../src/worker/scheduler/types.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";
import { openRig } from "../rig.ts";
import { range, seeded } from "../scheduler/double.ts";

afterEach(() => jest.restoreAllMocks());

const LONGEST_DRAFT = 3;
const MOST_STEPS = 2000;

type Layout = Parameters<typeof openRig>[2];

/** A rig on llama.cpp, with `check`, which runs its steps until it is idle and then checks its cells. */
async function open(shape: ShapeName, settings: Partial<ModelSettings> = {}, layout: Layout = {}) {
  const rig = await openRig(await syntheticModel(shape), { parallel: 4, microBatchSize: 128, ...settings }, layout);
  const texts: number[][] = [];
  const random = new Random(1);

  /** The replies' true tokens, of which a third are replaced by a wrong one. */
  function propose({ tips, budget }: DraftRoom) {
    const length = Math.min(random.below((layout.rollback ?? 0) + 1), Math.floor(budget / tips.length));
    return tips.map(({ request, tokens, most }) => {
      const truth = texts[request.id].slice(tokens.length, tokens.length + Math.min(length, most));
      return { tokens: truth.map((token) => (random.below(3) > 0 ? token : 65)) };
    });
  }

  return {
    ...rig,
    texts,
    letters: (count: number) => range(count).map(() => 97 + random.below(26)),
    step: () => rig.step(propose),
    ask(tokens: number[], forced: number[], cachePrompt = true): number {
      const id = texts.push([...tokens, ...forced]) - 1;
      const reply = { sampling: DEFAULT_SAMPLING, forced, maxTokens: forced.length };
      rig.add(id, { prompt: { tokens, images: [] }, cachePrompt, ...reply });
      return id;
    },
    check(): void {
      const { scheduler } = rig;
      for (let steps = 0; rig.step(propose); steps++) {
        if (steps > MOST_STEPS) throw new Error("the scheduler does not finish");
        // The rig has no loop to save between steps, so a request that waits for a save would wait for ever.
        if (scheduler.saving === "awaited") rig.moveCacheToRam();
      }
      checkCells(scheduler, rig.context);
    },
  };
}

const arrival = fc.record({
  /** Which earlier request's text it starts with, and how many tokens of that text's end it leaves out. */
  continues: fc.option(fc.tuple(fc.nat(), fc.constantFrom(0, 0, 1, 16, 40)), { freq: 3 }),
  added: fc.constantFrom(1, 5, 34, 280, 560),
  replyLength: fc.constantFrom(1, 3, 12),
  cachePrompt: fc.constantFrom(true, true, true, false),
  stepsAfter: fc.constantFrom(0, 0, 1, 2, 5),
  afterwards: fc.constantFrom("nothing", "nothing", "cancel", "idle", "idle", "move to RAM"),
});

const DIVIDED = { unifiedKv: false, flashAttention: "on" } as const;
const MTP = { draft: { kind: "mtp", maxTokens: LONGEST_DRAFT } } as const;

const CASES: [string, ShapeName, Partial<ModelSettings>, Layout][] = [
  ["full attention", "dense", {}, {}],
  ["a divided context, with copies and padding", "dense", DIVIDED, {}],
  ["a sliding window", "sliding", {}, {}],
  ["a sliding window with checkpoint slots", "sliding", { flashAttention: "on" }, { checkpointSlots: 5 }],
  ["a sliding window in a divided context", "sliding", DIVIDED, {}],
  ["a recurrent model", "recurrent", {}, { rollback: 0 }],
  ["a hybrid", "hybrid", {}, {}],
  ["a hybrid in a divided context", "hybrid", DIVIDED, {}],
  ["a hybrid with an MTP head", "hybrid-mtp", MTP, {}],
  ["our delta net with checkpoint slots", "hybrid", {}, { deltaNet: true, checkpointSlots: 5 }],
  ["ZAYA", "zaya", {}, {}],
  ["Zamba2", "zamba2", {}, {}],
];

test.each(CASES)("no schedule raises a false alarm, on %s", async (_, shape, settings, layout) => {
  const property = fc.asyncProperty(fc.array(arrival, { minLength: 25, maxLength: 30 }), async (arrivals) => {
    const cells = settings.unifiedKv === false ? 4096 : 1024;
    using rig = await open(shape, settings, { cells, rollback: LONGEST_DRAFT, ...layout });
    for (const { continues, added, replyLength, cachePrompt, stepsAfter, afterwards } of arrivals) {
      const earlier = (continues && rig.texts[continues[0] % rig.texts.length]) ?? [];
      const kept = Math.max(0, Math.min(earlier.length - (continues?.[1] ?? 0), 700 - added));
      const id = rig.ask([...earlier.slice(0, kept), ...rig.letters(added)], rig.letters(replyLength), cachePrompt);
      for (const _ of range(stepsAfter)) rig.step();
      if (afterwards === "cancel") rig.cancel(id);
      if (afterwards === "move to RAM") rig.moveCacheToRam();
      if (afterwards === "cancel" || afterwards === "idle") expect(rig.check).not.toThrow();
    }
    expect(rig.check).not.toThrow();
  });
  await fc.assert(property, { ...seeded(1), unbiased: true });
});

test.each(["dense", "sliding", "hybrid", "recurrent"] as const)(
  "cells that the scheduler has not counted are found, on a %s model",
  async (shape) => {
    using rig = await open(shape);
    rig.ask(rig.letters(20), rig.letters(1));
    rig.check();
    rig.context.logits([97], { slot: 2 });
    expect(rig.check).toThrow("slot 2 should end at position 0, and llama.cpp has it end at 1");
    rig.context.logits([97], { slot: 0, position: 20 });
    expect(rig.check).toThrow("slot 0 should end at position 20, and llama.cpp has it end at 21");
  },
);

test.each([
  ["dense", 0],
  ["hybrid", 0],
  ["sliding", 15],
] as const)("cells that llama.cpp has lost are found, on a %s model", async (shape, end) => {
  using rig = await open(shape);
  rig.ask(rig.letters(20), rig.letters(1));
  rig.check();
  rig.context.trim(0, end);
  expect(rig.check).toThrow(`slot 0 should end at position 20, and llama.cpp has it end at ${end}`);
});
