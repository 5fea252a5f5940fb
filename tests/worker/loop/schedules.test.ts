import { expect, test } from "bun:test";
import fc from "fast-check";
import { DEFAULT_SAMPLING } from "../../../src/common/inference/generation.ts";
import type { ModelSettings } from "../../../src/common/inference/settings.ts";
import { Random } from "../../../src/common/support/random.ts";
import { Context } from "../../../src/runtime/core/context.ts";
import type { Model } from "../../../src/runtime/core/model.ts";
import type { DraftRoom } from "../../../src/worker/scheduler/types.ts";
import { type NarrowShape, narrowModel } from "../../support/narrow-models.ts";
import { openRig } from "../rig.ts";
import { range, seeded } from "../scheduler/double.ts";

// The scheduler's own tests run on a double, which knows only what we know of llama.cpp. These run on llama.cpp.

const LONGEST_DRAFT = 3;
const LONGEST_PROMPT = 600;

/** Flash attention rounds to f16, which can change a token's experts. */
const EXACT = { flashAttention: "off", cacheTypeK: "f32", cacheTypeV: "f32" } as const;
const TOLERANCE = { exact: 0.005, flash: 0.15 };

const arrival = fc.record({
  /** Which earlier request's text it starts with, and how many tokens of that text's end it leaves out. */
  continues: fc.option(fc.tuple(fc.nat(), fc.constantFrom(0, 0, 1, 5, 16, 40)), { freq: 2 }),
  added: fc.constantFrom(1, 2, 3, 5, 8, 13, 21, 34, 55, 280),
  replyLength: fc.constantFrom(1, 2, 3, 10, 30, 30),
  stepsAfter: fc.constantFrom(0, 0, 0, 0, 1, 1, 2, 5, 20),
  afterwards: fc.constantFrom(...range(8).map(() => "nothing"), "cancel", "move to RAM"),
});

/** The log-probabilities of a reply's tokens, computed in one batch in an empty context. */
function scoreAlone(model: Model, text: number[], replyLength: number): number[] {
  using context = new Context(model, { cells: text.length, slots: 1, batchSize: 1024, threads: 1, ...EXACT });
  const logits = context.logits(text.slice(0, -1), { rows: replyLength });
  const width = model.facts.vocabularySize;
  return text.slice(-replyLength).map((token, index) => {
    const row = logits.subarray(index * width, (index + 1) * width);
    return row[token] - Math.log(row.reduce((sum, logit) => sum + Math.exp(logit), 0));
  });
}

/** As few checkpoints as a context can have, in spare slots. Our delta net also takes longer drafts back. */
const SHARED = { checkpointSlots: 7 };
const IN_PLACE = { ...SHARED, deltaNet: true, rollback: 10 };
/** With more, some are taken within chunks. A window needs none to spare for that. */
const WITHIN = { ...IN_PLACE, checkpointSlots: 13 };
const IN_RAM = { ...IN_PLACE, checkpointSlots: 0 };
const LONG_MTP = { draft: { kind: "mtp", maxTokens: IN_PLACE.rollback } } as const;

const CASES: [string, NarrowShape, Partial<ModelSettings>, Partial<typeof IN_PLACE>?][] = [
  ["plain attention", "dense", {}],
  ["flash attention", "dense", { flashAttention: "on" }],
  ["plain attention with a pool for each slot", "dense", { unifiedKv: false }],
  ["flash attention with a pool for each slot", "dense", { flashAttention: "on", unifiedKv: false }],
  ["a sliding window", "sliding", { flashAttention: "on" }],
  ["a sliding window whose checkpoints share its cells", "sliding", { flashAttention: "on" }, SHARED],
  ["a hybrid", "hybrid", {}],
  ["our delta net", "hybrid", {}, IN_PLACE],
  ["our delta net with checkpoints in RAM", "hybrid", { flashAttention: "on" }, IN_RAM],
  ["our delta net with an MTP head", "hybrid-mtp", LONG_MTP, WITHIN],
  ["a hybrid with a pool for each slot", "hybrid", { unifiedKv: false }],
  ["the same with flash attention", "hybrid", { flashAttention: "on", unifiedKv: false }],
  ["a hybrid with an MTP head", "hybrid-mtp", { draft: { kind: "mtp", maxTokens: LONGEST_DRAFT } }],
  [
    "the same with a pool for each slot",
    "hybrid-mtp",
    { draft: { kind: "mtp", maxTokens: LONGEST_DRAFT }, unifiedKv: false },
  ],
  ["ZAYA", "zaya", {}],
  ["Zamba2", "zamba2", {}],
  ["Flash-Next", "flash-next", {}, WITHIN],
  ["Flash-Next with an MTP head and checkpoints in RAM", "flash-next-mtp", LONG_MTP, IN_RAM],
  ["llama.cpp's Flash-Next", "flash-next", { unifiedKv: false }],
  ["DeepSeek V4", "deepseek4", {}, WITHIN],
  ["DeepSeek V4 with an MTP head and checkpoints in RAM", "deepseek4-mtp", LONG_MTP, IN_RAM],
  ["llama.cpp's DeepSeek V4", "deepseek4", { unifiedKv: false }],
];

const named = CASES.map(([name, shape, settings, layout = {}]) => ({ name, shape, settings, layout }));

test.each(named)("any schedule and any drafts give the numbers of a request alone, on $name", async (each) => {
  const { shape, settings, layout } = each;
  const longest = layout.rollback ?? LONGEST_DRAFT;
  const path = await narrowModel(shape);
  const arrivals = fc.array(arrival, { minLength: 30, maxLength: 40 });
  const property = fc.asyncProperty(fc.constantFrom(40, 128), arrivals, async (microBatchSize, arrivals) => {
    const cells = settings.unifiedKv === false ? 6144 : 1024;
    const all = { parallel: 6, microBatchSize, ...EXACT, ...settings };
    using rig = await openRig(path, all, { cells, rollback: longest, ...layout });
    expect(rig.context.facts.replaysDrafts).toBe(layout.deltaNet ?? false);
    if (layout === WITHIN || layout === SHARED) expect(rig.limits.checkpointsPerStep).toBeGreaterThan(1);
    if (settings.flashAttention) expect(rig.archive).toBeDefined();
    const random = new Random(arrivals.length);
    const letters = (count: number) => range(count).map(() => 97 + random.below(26));
    const asked: { text: number[]; replyLength: number; scores: number[]; cancelled?: true }[] = [];

    /** The reply's true tokens, each wrong at times. */
    const propose = ({ tips }: DraftRoom) => {
      const common = random.below(longest + 1);
      return tips.map(({ request, tokens, most }) => {
        const length = Math.min(most, random.below(4) > 0 ? common : random.below(longest + 1));
        const truth = asked[request.id].text.slice(tokens.length, tokens.length + length);
        return { tokens: truth.map((token) => (random.below(3) > 0 ? token : 65)) };
      });
    };
    function step(): boolean {
      const done = rig.step((room) => (room.budget < room.tips.length * longest ? [] : propose(room)));
      for (const { id, sampled } of done?.advances ?? []) asked[id].scores.push(...sampled.map((each) => each.logprob));
      return done !== undefined;
    }

    for (const { continues, added, replyLength, stepsAfter, afterwards } of arrivals) {
      const earlier = (continues && asked[continues[0] % asked.length]?.text) ?? [];
      const start = earlier.slice(0, Math.max(0, earlier.length - (continues?.[1] ?? 0)));
      const tokens = [...start.slice(0, LONGEST_PROMPT - added), ...letters(added)];
      const forced = letters(replyLength);
      const id = asked.push({ text: [...tokens, ...forced], replyLength, scores: [] }) - 1;
      const reply = { sampling: DEFAULT_SAMPLING, forced, maxTokens: replyLength, logprobs: 0 };
      rig.add(id, { prompt: { tokens, images: [] }, cachePrompt: true, ...reply });
      for (const _ of range(stepsAfter)) step();
      if (afterwards === "move to RAM") rig.moveCacheToRam();
      if (afterwards !== "cancel") continue;
      rig.cancel(id);
      asked[id].cancelled = true;
    }
    while (step());

    for (const [id, { text, replyLength, scores, cancelled }] of asked.entries()) {
      if (!cancelled) expect(scores).toHaveLength(replyLength);
      const alone = scoreAlone(rig.model, text, replyLength);
      const distance = Math.max(...scores.map((score, index) => Math.abs(score - alone[index])));
      expect(distance, `request ${id}`).toBeLessThan(TOLERANCE[settings.flashAttention ? "flash" : "exact"]);
    }
  });
  await fc.assert(property, { ...seeded(2), unbiased: true });
});
