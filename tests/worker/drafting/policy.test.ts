import { describe, expect, test } from "bun:test";
import { Random } from "../../../src/common/support/random.ts";
import { stepCost } from "../../../src/worker/drafting/costs.ts";
import { DraftPolicy } from "../../../src/worker/drafting/policy.ts";
import { range, request } from "../scheduler/double.ts";

const GPU = {
  steps: [
    [1, 1],
    [4, 1.2],
    [8, 1.5],
    [16, 1.9],
    [32, 2.3],
    [33, 5],
    [64, 6],
  ],
  drafterShare: 0.15,
};
const CPU = {
  steps: [
    [1, 1],
    [2, 1.6],
    [4, 2.4],
    [8, 3.6],
    [24, 9],
  ],
  drafterShare: 0.15,
};

const noise = (length: number, seed: string) => {
  const random = new Random(seed);
  return range(length).map(() => 1 + random.below(30_000));
};

/** A policy on a double of a device, where replies are known beforehand and costs are simply added up. */
function setUp({ costs = GPU, drafter = undefined, ...options } = {}) {
  let spent = 0;
  let wanted: number[][] = [];
  const random = new Random("drafter");
  const guess = (slot: number, position: number) => {
    const right = random.below(100) < 100 * drafter.rate;
    return { token: right ? (wanted[slot][position + 1] ?? 0) : 0, confidence: drafter.confidence?.(right) ?? 0.9 };
  };
  const pay = (passes: number, tokens: number) =>
    (spent += passes * costs.drafterShare * stepCost(costs.steps, tokens));
  const model = drafter && {
    works: drafter.works ?? "stepwise",
    maxTokens: 8,
    minConfidence: 0,
    canDraft: () => true,
    next: (starts) => pay(1, starts.length) && starts.map(({ slot, position }) => guess(slot, position)),
    propose(starts) {
      if (drafter.works === "block") pay(1, 9 * starts.length);
      else pay(Math.max(...starts.map(({ most }) => most)), starts.length);
      return starts.map(({ slot, position, most }) => range(most).map((at) => guess(slot, position + at).token));
    },
  };
  const policy = new DraftPolicy({ maxTokens: 47, typicalCosts: costs, model, ...options });

  /** Serves requests side by side. Gives the first one's drafts, and the speed against no drafts. */
  function serve(...jobs: { prompt: number[]; reply: number[]; more?: object }[]) {
    wanted = jobs.map(({ prompt, reply }) => [...prompt, ...reply]);
    const sequences = jobs.map(({ prompt, reply, more }, slot) => ({
      slot,
      request: { ...request(slot, prompt, reply.length), ...more },
      tokens: [...prompt, reply[0]],
    }));
    const drafts = [];
    spent = 0;
    for (
      let going = sequences;
      going.length > 0;
      going = going.filter(({ slot, tokens }) => wanted[slot][tokens.length])
    ) {
      const tips = going.map((each) => ({
        ...each,
        position: each.tokens.length - 1,
        most: wanted[each.slot].length - each.tokens.length - 1,
      }));
      const proposed = policy.propose({ tips, budget: 48, promptTokens: 0 });
      drafts.push(proposed[0]);
      spent += stepCost(costs.steps, going.length + proposed.flatMap(({ tokens }) => tokens).length);
      going.forEach(({ slot, tokens }, index) => {
        const draft = [...proposed[index].tokens];
        do tokens.push(wanted[slot][tokens.length]);
        while (draft.shift() === tokens.at(-1));
      });
    }
    for (const { request, tokens } of sequences) policy.history.add(request, tokens, 0);
    return { drafts, gain: ((jobs[0].reply.length - 1) * stepCost(costs.steps, jobs.length)) / spent };
  }
  return { policy, serve };
}

const FILE = noise(400, "file");
const fresh = (seed: string, more = {}) => ({ prompt: noise(20, `prompt ${seed}`), reply: noise(300, seed), more });

describe("from text", () => {
  test("a copy from the prompt is drafted, and new text is not", () => {
    const { serve } = setUp();
    expect(serve({ prompt: [...FILE, 7], reply: FILE }).gain).toBeGreaterThan(8);
    expect(serve(fresh("new")).gain).toBe(1);
  });

  test("of two places that match, the one that matches further is followed", () => {
    const decoy = [...FILE.slice(17, 20), 5, 5, 5];
    const { drafts } = setUp().serve({ prompt: [...FILE, ...decoy, ...FILE.slice(0, 19)], reply: FILE.slice(19, 60) });
    expect(drafts[0].tokens.slice(0, 3)).toEqual(FILE.slice(20, 23));
  });

  test("a copy is taken up again one token after an edit", () => {
    const reply = [...FILE.slice(0, 50), 8, 9, ...FILE.slice(53, 90)];
    const { drafts } = setUp().serve({ prompt: [...FILE, 7], reply });
    expect(drafts.map(({ tokens }) => tokens[0])).toContain(FILE[54]);
  });

  test("a short cycle is continued past the known tokens, and never past the request's limit", () => {
    const cycle = range(39).map((index) => 1 + (index % 3));
    expect(setUp().serve({ prompt: cycle.slice(0, 30), reply: cycle.slice(30) }).drafts[0].tokens).toEqual(
      cycle.slice(31, 38),
    );
  });

  test("guesses that keep missing are no longer verified", () => {
    const reply = range(60).flatMap((round) => [100 + round, 1, 2, 3]);
    const lengths = setUp()
      .serve({ prompt: [1, 2, 3, 50], reply })
      .drafts.map(({ tokens }) => tokens.length);
    expect(Math.max(...lengths)).toBeGreaterThan(0);
    expect(Math.max(...lengths.slice(-100))).toBe(0);
  });

  test("a prediction is drafted from its first token, and its tokens are told apart", () => {
    const [{ tokens, predicted }] = setUp().serve({ prompt: [7], reply: FILE, more: { prediction: FILE } }).drafts;
    expect(tokens).toEqual(FILE.slice(1, 1 + predicted));
    expect(predicted).toBeGreaterThan(4);
  });

  test("what a grammar forces goes before a repeat that it rules out", () => {
    const { drafts } = setUp({ forced: () => [8, 9] }).serve({
      prompt: [...FILE, ...FILE.slice(0, 50)],
      reply: [FILE[50], 8, 9, 4, 4],
    });
    expect(drafts[0].tokens).toEqual([8, 9]);
  });
});

describe("from earlier requests", () => {
  const again = (more = {}, seed = "other") => ({ ...fresh("first", more), prompt: noise(20, seed) });

  test.each([
    ["any request", {}, {}, true],
    ["one of the same salt", { salt: "a" }, { salt: "a" }, true],
    ["one of another salt", { salt: "a" }, { salt: "b" }, false],
    ["one without a salt", { salt: "a" }, {}, false],
    ["one that uses no cache", {}, { reuse: false }, false],
    ["one after a private one", { reuse: false }, {}, false],
    ["one with a seed", {}, { repeats: "seeded" }, false],
    ["a greedy one", {}, { repeats: "greedy" }, true],
  ])("%s", (_, first, second, helped) => {
    const { serve } = setUp();
    serve(fresh("first", first));
    expect(serve(again(second)).gain > 1).toBe(helped);
  });

  test("a greedy request that comes again gets the drafts that it had the first time", () => {
    const { serve } = setUp({ drafter: { rate: 0 } });
    serve({ prompt: [7], reply: fresh("first").reply.slice(0, 100) });
    const { drafts } = serve(again({ repeats: "greedy" }));
    serve(fresh("first"));
    expect(serve(again({ repeats: "greedy" })).drafts).toEqual(drafts);
  });

  test("the oldest text goes when there is too much, and all of it on request", () => {
    const { policy, serve } = setUp();
    serve(fresh("first"));
    for (const round of range(9)) policy.history.add(request(0, [], 1), Array(2 ** 17).fill(round), 0);
    expect(serve(again()).gain).toBe(1);
    policy.history.erase();
    expect(serve(again()).gain).toBe(1);
    expect(serve(again()).gain).toBeGreaterThan(5);
  });

  test("a request with a seed gets the same drafts once the device has been timed", () => {
    const job = (more) => ({ prompt: [...FILE, 7], reply: FILE, more });
    const [before, after] = [setUp(), setUp({ measuredCosts: () => CPU })];
    expect(after.serve(job({ repeats: "seeded" })).drafts).toEqual(before.serve(job({ repeats: "seeded" })).drafts);
    expect(after.serve(job({})).drafts).not.toEqual(before.serve(job({})).drafts);
  });
});

describe.each(["stepwise", "chained", "block"])("from a model that works %s", (works) => {
  test("a good one speeds up new text, and gives way to a copy", () => {
    const { serve } = setUp({ drafter: { works, rate: 0.85 } });
    expect(serve(fresh("new")).gain).toBeGreaterThan(1.7);
    expect(serve({ prompt: [...FILE, 7], reply: FILE }).gain).toBeGreaterThan(6);
  });

  test.each([GPU, CPU])("one that is sure of itself and always wrong costs next to nothing", (costs) => {
    const { serve } = setUp({ costs, drafter: { works, rate: 0 } });
    const gains = range(8).map((round) => serve(fresh(`${round}`)).gain);
    expect(gains[0]).toBeGreaterThan(0.9);
    expect(gains.reduce((sum, gain) => sum + gain) / gains.length).toBeGreaterThan(0.97);
  });

  test("a full server loses nothing", () => {
    const { serve } = setUp({ costs: CPU, drafter: { works, rate: 0.6 } });
    expect(serve(...range(16).map((stream) => fresh(`${stream}`))).gain).toBeGreaterThan(0.99);
  });

  test("one that was dropped is taken up again when it gets better", () => {
    const drafter = { works, rate: 0 };
    const { serve } = setUp({ drafter });
    for (const round of range(5)) serve(fresh(`${round}`));
    drafter.rate = 0.85;
    expect(range(3).map((round) => serve(fresh(`later ${round}`)).gain)[2]).toBeGreaterThan(1.7);
  });
});

test("a drafter's confidence says where to stop", () => {
  const gainWith = (confidence) => setUp({ drafter: { rate: 0.7, confidence } }).serve(fresh("new")).gain;
  expect(gainWith((right) => (right ? 0.97 : 0.2))).toBeGreaterThan(1.1 * gainWith(() => 0.7));
});
