import { describe, expect, test } from "bun:test";
import { DEFAULT_SAMPLING, type Sampled, type Sampling } from "../../src/common/inference/generation.ts";
import { Core } from "../../src/runtime/core/core.ts";
import { Model } from "../../src/runtime/core/model.ts";
import { Sampler, type SamplerOptions } from "../../src/runtime/core/sampler.ts";
import { embeddedRuntime } from "../../src/runtime/embedded.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

const core = new Core((await embeddedRuntime()).folder);
core.loadCpu();
const model = Model.load(core, { path: await syntheticModel("dense"), devices: [], only: "vocabulary" });
const SIZE = model.facts.vocabularySize;
const PLAIN = { temperature: 1, topK: 0, topP: 1, minP: 0 };

/** Token N is byte N. The letters lead, `a` first, and the last token is among the leaders. */
function logits(): Float32Array {
  const row = Float32Array.from({ length: SIZE }, (_, token) => Math.sin(token) - 8);
  for (let rank = 0; rank < 26; rank++) row[97 + rank] = 3 - rank / 4;
  row[SIZE - 1] = 2.6;
  return row;
}

function pick(
  sampling: Partial<Sampling>,
  {
    history = [] as number[],
    generated = 0,
    row = logits(),
    ...more
  }: Partial<SamplerOptions> & { history?: number[]; generated?: number; row?: Float32Array } = {},
) {
  using sampler = new Sampler(model, { sampling: { ...DEFAULT_SAMPLING, ...sampling }, ...more }, history, generated);
  return sampler.sample(row);
}

const tokenOf = (picked: ReturnType<typeof pick>) => (picked as Sampled[])[0].token;
const seeds = (count: number) => Array.from({ length: count }, (_, seed) => seed);

/** Pearson's statistic of `tokens` against the softmax of the `top` highest logits. */
function chiSquare(tokens: number[], top: number, temperature: number): number {
  const leaders = [...logits().entries()].sort((a, b) => b[1] - a[1]).slice(0, top);
  const weights = leaders.map(([, logit]) => Math.exp(logit / temperature));
  const total = weights.reduce((sum, weight) => sum + weight);
  expect(leaders.map(([token]) => token)).toEqual(expect.arrayContaining([...new Set(tokens)]));
  return leaders.reduce((sum, [token], rank) => {
    const expected = (tokens.length * weights[rank]) / total;
    return sum + (tokens.filter((each) => each === token).length - expected) ** 2 / expected;
  }, 0);
}

// The 99.9th percentile with 9 degrees of freedom.
const CHI_SQUARE_LIMIT = 27.9;

describe("the scan for the top k", () => {
  test("picks what the full path picks, seed for seed, when both keep the same tokens", () => {
    const settings = {
      temperature: 1.3,
      topP: 0.9,
      minP: 0.01,
      repeatPenalty: 1.4,
      logitBias: [[110, 2]] as [number, number][],
    };
    const row = logits().map((logit) => (logit < -4 ? -40 : logit));
    const picks = (topK: number) =>
      seeds(500).map((seed) => tokenOf(pick({ ...settings, topK, seed }, { row, history: [97, 99] })));
    expect(picks(40)).toEqual(picks(0));
    expect(new Set(picks(40)).size).toBeGreaterThan(8);
  });

  test("draws from the softmax of the top k across seeds", () => {
    const tokens = seeds(20_000).map((seed) => tokenOf(pick({ ...PLAIN, temperature: 0.8, topK: 10, seed })));
    expect(chiSquare(tokens, 10, 0.8)).toBeLessThan(CHI_SQUARE_LIMIT);
  });

  test("and along one sequence", () => {
    const row = logits();
    using sampler = new Sampler(model, { sampling: { ...DEFAULT_SAMPLING, ...PLAIN, topK: 10, seed: 5 } }, [], 0);
    expect(
      chiSquare(
        seeds(20_000).map(() => tokenOf(sampler.sample(row))),
        10,
        1,
      ),
    ).toBeLessThan(CHI_SQUARE_LIMIT);
  });
});

test("a sampler rebuilt from the tokens so far goes on as the first would have", () => {
  const options = {
    sampling: { ...DEFAULT_SAMPLING, seed: 9, frequencyPenalty: 0.5 },
    grammar: { gbnf: "root ::= ([a-f] [g-z])+" },
  };
  using first = new Sampler(model, options, [97], 0);
  const tokens = seeds(40).map(() => tokenOf(first.sample(logits())));
  using second = new Sampler(model, options, [97, ...tokens.slice(0, 15)], 15);
  expect(seeds(25).map(() => tokenOf(second.sample(logits())))).toEqual(tokens.slice(15));
});

test("bias and penalties apply before the top k is chosen", () => {
  expect(tokenOf(pick({ topK: 1, logitBias: [[33, 20]] }))).toBe(33);
  expect(tokenOf(pick({ topK: 1, presencePenalty: 1 }, { history: [97] }))).toBe(98);
  expect(tokenOf(pick({ topK: 1, presencePenalty: 1, repeatLastN: 1 }, { history: [97, 40] }))).toBe(97);
  expect(tokenOf(pick({ topK: 1, presencePenalty: 1, repeatLastN: -1 }, { history: [97, 40] }))).toBe(98);
});

test("a grammar that rejects all of the top k is given the whole vocabulary", () => {
  expect(tokenOf(pick({ topK: 3 }, { grammar: { gbnf: 'root ::= "7"' } }))).toBe(55);
});

test("log-probabilities are the model's own, whatever the bias", () => {
  const normalizer = Math.log(logits().reduce((sum, logit) => sum + Math.exp(logit), 0));
  const [{ token, logprob, alternatives }] = pick(
    { temperature: 0, logitBias: [[100, 9]] },
    { logprobs: 2 },
  ) as Sampled[];
  expect(token).toBe(100);
  expect(logprob).toBeCloseTo(2.25 - normalizer, 4);
  expect(alternatives?.map((each) => each.token)).toEqual([97, 98]);
});

test.each([1, 40, 0])("a NaN or an infinity anywhere in the logits is the device's fault, at top-k %d", (topK) => {
  for (const [token, value] of [
    [5, NaN],
    [200, Infinity],
    [SIZE - 2, NaN],
  ]) {
    expect(pick({ topK }, { row: logits().fill(value, token, token + 1) })).toBe("broken");
  }
});

test("extreme settings are not mistaken for one", () => {
  expect(tokenOf(pick({ temperature: 1e-30, logitBias: [[33, 1e39]] }))).toBe(33);
  expect(pick({ logitBias: [[55, -Infinity]] }, { grammar: { gbnf: 'root ::= "7"' } })).toBe("stuck");
});
