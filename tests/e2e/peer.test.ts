import { afterAll, beforeAll, describe, expect, test } from "bun:test";
import { type Server, startServer } from "../support/engine.ts";
import { PEER_KERNELS, startPeer } from "../support/peer.ts";
import { realModel } from "../support/real-models.ts";

const PASSAGE = await Bun.file(`${import.meta.dir}/../tools/quality/passage.txt`).text();
const GREEDY = { temperature: 0, cache_prompt: false, return_tokens: true };

describe("with a real model", () => {
  let ours: Server;
  let drafting: Server;
  let theirs: Awaited<ReturnType<typeof startPeer>>;
  beforeAll(async () => {
    const { path } = await realModel("chat", "Q8_0");
    [ours, drafting, theirs] = await Promise.all([
      startServer(["-m", path, "--device", "cpu", ...PEER_KERNELS, "--spec-type", "none"]),
      startServer(["-m", path, "--device", "cpu", ...PEER_KERNELS]),
      startPeer(["-m", path, "--device", "none", "-c", "4096"]),
    ]);
  });
  afterAll(() => Promise.all([ours.stop(), drafting.stop(), theirs.stop()]));

  const both = (body: object) =>
    Promise.all([ours, theirs].map(async (each) => (await each.json("/completion", body)).tokens));

  test.each([
    ["a short prompt", "The three laws of motion are"],
    ["a prompt of more than one chunk", `${PASSAGE}\n${PASSAGE}\nIn short,`],
  ])("greedy tokens equal llama-server's for %s", async (_, prompt) => {
    const [tokens, reference] = await both({ ...GREEDY, prompt, n_predict: 48, ignore_eos: true });
    expect(reference).toHaveLength(48);
    expect(tokens).toEqual(reference);
  });

  // A request's first draw uses its seed as llama.cpp's own sampler does, which makes that an exact oracle.
  test.each([
    { temperature: 1.5 },
    { temperature: 1.2, top_k: 0, top_p: 1, min_p: 0 },
    { temperature: 2, top_k: 100, typical_p: 0.8, min_p: 0.01 },
    { temperature: 1, repeat_penalty: 1.5, presence_penalty: 0.7, frequency_penalty: 0.4, logit_bias: [[260, 2.5]] },
  ])("the first sampled token equals llama-server's for every seed, with %j", async (sampling) => {
    const picks = [];
    for (let seed = 1; seed <= 20; seed++) {
      picks.push(await both({ ...GREEDY, prompt: "I like red, I like", n_predict: 1, seed, ...sampling }));
    }
    expect(picks.map(([tokens]) => tokens)).toEqual(picks.map(([, reference]) => reference));
    expect(new Set(picks.flat(2)).size).toBeGreaterThan(3);
  });

  test("drafts from the context are accepted, and change no sampled token", async () => {
    const lines =
      "1. Preheat the oven.\n2. Whisk the eggs with the sugar.\n3. Fold in the flour.\n4. Bake for an hour.\n";
    const body = { ...GREEDY, prompt: `${lines}\n${lines}\n1. Preheat`, n_predict: 30, temperature: 0.6, seed: 4 };
    const [drafted, plain] = await Promise.all([drafting, ours].map((each) => each.json("/completion", body)));
    expect(drafted.timings.draft_n_accepted).toBeGreaterThan(15);
    expect(plain.timings.draft_n).toBe(0);
    expect(drafted.tokens).toEqual(plain.tokens);
  });
});
