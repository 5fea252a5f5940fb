import { expect, test } from "bun:test";
import { DEFAULT_SAMPLING } from "../../../src/common/inference/generation.ts";
import { narrowModel } from "../../support/narrow-models.ts";
import { openRig } from "../rig.ts";
import { range } from "../scheduler/double.ts";

const LAYOUT = { checkpointSlots: 20, deltaNet: true, rollback: 3 };
const SETTINGS = { parallel: 1, microBatchSize: 512, flashAttention: "on" } as const;
const MTP = { draft: { kind: "mtp", maxTokens: 3 } } as const;
const TEXT = range(300).map((index) => 97 + ((index * index) % 23));
const BEGINNINGS = [40, 60, 201];

test.each(["hybrid", "flash-next", "deepseek4", "sliding"])(
  "%s computes a prompt with several checkpoints in one step, and resumes from each",
  async (shape) => {
    using rig = await openRig(await narrowModel(shape), SETTINGS, { ...LAYOUT, deltaNet: shape !== "sliding" });
    let id = 0;
    function ask(tokens: number[], more = {}) {
      const reply = { sampling: DEFAULT_SAMPLING, forced: [97], maxTokens: 1, logprobs: 0 };
      rig.add(id++, { prompt: { tokens, images: [] }, cachePrompt: true, ...reply, ...more });
      const steps = [];
      for (let done = rig.step(() => []); done; done = rig.step(() => [])) steps.push(done);
      const [{ cachedTokens, sampled }] = steps.flatMap(({ advances }) => advances);
      return { passes: steps.filter(({ plan }) => plan.chunks.length > 0).length, cachedTokens, ...sampled[0] };
    }

    expect(ask(TEXT, { landmarks: { shared: 250, beginnings: BEGINNINGS } }).passes).toBe(1);
    for (const length of BEGINNINGS) {
      const parting = [...TEXT.slice(0, length), 65, 66];
      const resumed = ask(parting);
      expect(resumed.cachedTokens).toBe(length);
      expect(resumed.logprob).toBeCloseTo(ask(parting, { cachePrompt: false }).logprob, 1);
    }
  },
);

test("a checkpoint within a chunk carries the hidden state that an MTP head needs next", async () => {
  using rig = await openRig(await narrowModel("hybrid-mtp"), { ...SETTINGS, ...MTP }, LAYOUT);
  const { drafted, model } = rig;
  const [within, atEnd] = [10, 11];
  drafted.foresee(0, within, 40);
  drafted.step([{ slot: 0, position: 0, tokens: TEXT.slice(0, 100), draftCount: 0 }]);
  drafted.step([{ slot: 1, position: 0, tokens: TEXT.slice(0, 40), draftCount: 0 }]);
  drafted.copy(1, atEnd, 40, 40);

  const [actual, expected] = [within, atEnd].map((slot) => new Uint8Array(drafted.save(slot, "partial")));
  const HEADER_BYTES = 24;
  expect(actual.slice(0, HEADER_BYTES)).toEqual(expected.slice(0, HEADER_BYTES));
  const carried = (state: Uint8Array) => [...new Float32Array(state.slice(-4 * model.facts.embeddingSize).buffer)];
  expect(carried(expected).some((value) => Math.abs(value) > 0.1)).toBe(true);
  expect(carried(actual)).toEqual(carried(expected).map((value) => expect.closeTo(value, 2)));
});
