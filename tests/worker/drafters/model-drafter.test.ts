import { describe, expect, test } from "bun:test";
import { DEFAULT_SAMPLING } from "../../../src/common/inference/generation.ts";
import type { DraftSettings } from "../../../src/common/inference/settings.ts";
import type { ShapeName } from "../../../src/models/synthetic/shapes.ts";
import { Model } from "../../../src/runtime/core/model.ts";
import { chooseDrafter, withOwnHead } from "../../../src/worker/drafters/choice.ts";
import { draftingModel, rehearseDrafter, timeDrafter } from "../../../src/worker/drafters/model-drafter.ts";
import { Pairing } from "../../../src/worker/drafters/pairing.ts";
import { fixedDrafts } from "../../../src/worker/drafting/fixed.ts";
import type { DraftRoom } from "../../../src/worker/scheduler/types.ts";
import { startPeer } from "../../support/peer.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";
import { core, openRig, specFor, target } from "../rig.ts";

const text = (length: number, step: number) => Array.from({ length }, (_, index) => 32 + ((step * index ** 2) % 89));
const PROMPT = text(600, 7);
const REPLY_TOKENS = 24;

/** A rig whose drafter has been through its warm-up. */
async function openWorker(path: string, draft: DraftSettings) {
  const rig = await openRig(path, { draft });
  rehearseDrafter(rig.drafted);
  timeDrafter(rig.drafted);
  const drafting = { propose: (room: DraftRoom) => fixedDrafts(draftingModel(rig.drafted), room) };
  /** Pairs of a sampled token and one that was as likely, but for rounding. */
  const ties = new Set<string>();

  /** Generates for all the prompts at once, and returns the first one's drafts. */
  function generate(...prompts: number[][]) {
    const sampling = { ...DEFAULT_SAMPLING, temperature: 0, seed: 1 };
    prompts.forEach((tokens, id) => {
      rig.add(id, {
        prompt: { tokens, images: [] },
        sampling,
        maxTokens: REPLY_TOKENS,
        cachePrompt: true,
        logprobs: 2,
      });
    });
    const result = { drafts: [] as number[][], cached: 0 };
    for (let done = rig.step(drafting.propose); done; done = rig.step(drafting.propose)) {
      const chunk = done.plan.chunks.find(({ id, draftCount }) => id === 0 && draftCount > 0);
      if (chunk) result.drafts.push(chunk.tokens.slice(1));
      for (const { alternatives } of done.advances.flatMap(({ sampled }) => sampled ?? [])) {
        const [best, next] = alternatives;
        if (best.logprob - next.logprob < 0.005) ties.add(`${best.token} ${next.token}`);
      }
      result.cached = done.advances.find(({ id }) => id === 0)?.cachedTokens ?? result.cached;
    }
    return result;
  }
  return { ...rig, drafting, generate, ties };
}

/** The drafts in llama-server's log, which gives the likeliest tokens at each place in each. */
async function peerDrafts(flags: string[]): Promise<number[][]> {
  await using peer = await startPeer([...flags, "-c", "2048", "--spec-draft-p-min", "0", "--verbose"]);
  await peer.json("/completion", { prompt: PROMPT, n_predict: REPLY_TOKENS, temperature: 0 });
  const drafts: number[][] = [];
  for (const [, place, token] of (await peer.stop()).matchAll(/draft candidate +0, pos +(\d+): +(\d+)/g)) {
    if (place === "0") drafts.push([]);
    drafts.at(-1)?.push(Number(token));
  }
  return drafts;
}

describe.each<[ShapeName, "mtp" | "dflash", ShapeName | undefined, number]>([
  ["hybrid", "mtp", "mtp-head", 3],
  ["hybrid-mtp", "mtp", undefined, 3],
  ["dense", "dflash", "dflash", 7],
])("%s with %s", (shape, kind, file, length) => {
  test("proposes what llama-server does: cold, beside others, from the pool and from RAM", async () => {
    const [path, drafter] = [await syntheticModel(shape), file && (await syntheticModel(file))];
    const flags = ["-m", path, "--spec-type", `draft-${kind}`, "--spec-draft-n-max", `${length}`];
    const theirs = await peerDrafts(drafter ? [...flags, "--model-draft", drafter] : flags);
    expect(new Set(theirs.map(String)).size).toBeGreaterThan(8);
    const expectTheirs = (drafts: number[][]) => {
      expect(drafts[0]).toHaveLength(length);
      // Near the reply's end, drafts are cut to the room that is left.
      expect(drafts).toEqual(theirs.map((draft, index) => draft.slice(0, drafts[index]?.length)));
    };

    using worker = await openWorker(path, { kind, path: drafter, maxTokens: length });
    expectTheirs(worker.generate(PROMPT).drafts);
    worker.generate([...PROMPT.slice(0, 590), ...text(10, 3)], text(50, 5));
    const pooled = worker.generate(PROMPT, [...PROMPT.slice(0, -1), 65]);
    expect(pooled.cached).toBeGreaterThan(500);
    expectTheirs(pooled.drafts);
    worker.moveCacheToRam();
    const restored = worker.generate(PROMPT);
    expect(restored.cached).toBeGreaterThan(500);
    expectTheirs(restored.drafts);
  });
});

test.each(["dense", "sliding", "hybrid"] as const)(
  "%s foresees its own reply, however far it has fallen behind",
  async (shape) => {
    const path = await syntheticModel(shape);
    using worker = await openWorker(path, { kind: "model", path, maxTokens: 3 });
    const { propose } = worker.drafting;
    const foreseen = [];
    let step = 0;
    worker.drafting.propose = (room) => {
      const turn = step++ % 5;
      const [{ tokens }] = room.tips;
      if (turn < 2) return room.tips.map(() => ({ tokens: turn === 0 ? [] : [1] }));
      const drafts = propose(room);
      foreseen.push({ tokens, at: tokens.length, draft: drafts[0].tokens });
      return drafts.map((draft) => ({ tokens: draft.tokens.slice(0, turn - 2) }));
    };
    worker.generate(PROMPT, text(50, 5));
    worker.generate([...foreseen[0].tokens, 65]);
    worker.moveCacheToRam();
    worker.generate([...foreseen.at(-1).tokens, 66]);
    expect(foreseen.length).toBeGreaterThan(20);
    for (const { tokens, at, draft } of foreseen) {
      const tie = draft.findIndex((token, index) => worker.ties.has(`${tokens[at + index]} ${token}`));
      const certain = tie < 0 ? draft : draft.slice(0, tie);
      expect(certain).toEqual(tokens.slice(at, at + certain.length));
    }
  },
);

test("a head follows drafts that are not its own, from a slot's first", async () => {
  using worker = await openWorker(await syntheticModel("hybrid-mtp"), { kind: "mtp", maxTokens: 3 });
  const { propose } = worker.drafting;
  let reply: readonly number[];
  const own = new Map<number, number[]>();
  worker.drafting.propose = (room) => {
    reply = room.tips[0].tokens;
    own.set(reply.length, propose(room)[0].tokens);
    return [{ tokens: [] }];
  };
  worker.generate(PROMPT);
  let compared = 0;
  worker.drafting.propose = (room) => {
    const [{ tokens, most }] = room.tips;
    if (tokens.length > PROMPT.length + 8) {
      expect(propose(room)[0].tokens).toEqual(own.get(tokens.length));
      compared++;
    }
    return [{ tokens: [...reply.slice(tokens.length, tokens.length + 2), 1].slice(0, most) }];
  };
  worker.generate(PROMPT);
  expect(compared).toBeGreaterThan(2);
});

test.each<[ShapeName, "mtp" | "dflash", ShapeName | undefined]>([
  ["hybrid-mtp", "mtp", undefined],
  ["dense", "dflash", "dflash"],
])("%s with %s drafts the same after steps in which it was not asked", async (shape, kind, file) => {
  const draft = { kind, path: file && (await syntheticModel(file)), maxTokens: 3 };
  async function draftsOf(everyStepVerifies: boolean) {
    using worker = await openWorker(await syntheticModel(shape), draft);
    const { propose } = worker.drafting;
    const drafts: number[][] = [];
    let step = 0;
    worker.drafting.propose = (room) => {
      if (step++ % 5 === 0) drafts.push(...propose(room).map(({ tokens }) => tokens));
      // Token 1 is never sampled. A step with a draft is followed at once.
      return room.tips.map(({ most }) => ({ tokens: everyStepVerifies && most > 0 ? [1] : [] }));
    };
    // Short prompts, so that the replies are most of what a draft depends on.
    worker.generate(text(3, 7), text(4, 5), text(2, 3));
    return drafts;
  }
  const expected = await draftsOf(true);
  expect(new Set(expected.map(String)).size).toBeGreaterThan(8);
  expect(await draftsOf(false)).toEqual(expected);
});

test("a file's own head is taken unasked where a step has room for it to pay", async () => {
  const costing = async (
    steps: number[][],
    draft: DraftSettings = { kind: "ngram" },
    shape: ShapeName = "deep-hybrid-mtp",
  ) => {
    const spec = await specFor(await syntheticModel(shape), { draft });
    const profile = { ...target.profile, stepCosts: { dense: steps, experts: steps } };
    return (await withOwnHead({ ...spec, target: { ...target, profile } }))?.settings.draft.kind;
  };
  const cheap = [
    [1, 1],
    [4, 1.1],
  ];
  expect(await costing(cheap)).toBe("mtp");
  expect(
    await costing([
      [1, 1],
      [4, 4],
    ]),
  ).toBeUndefined();
  expect(await costing(cheap, { kind: "ngram", alone: true })).toBeUndefined();
  expect(await costing(cheap, { kind: "ngram" }, "hybrid")).toBeUndefined();
  expect(await costing(cheap, { kind: "ngram" }, "hybrid-mtp")).toBeUndefined();
});

// One wrong cell seldom changes a draft, so this compares the state itself.
test("MTP's carried hidden state survives a restore, a copy and a checkpoint", async () => {
  using worker = await openWorker(await syntheticModel("hybrid-mtp"), { kind: "mtp" });
  const { drafted } = worker;
  function goOn(): string {
    drafted.step([{ slot: 0, position: 20, tokens: text(4, 5), draftCount: 0 }]);
    return Bun.SHA256.hash(drafted.save(0, "whole"), "hex");
  }
  drafted.step([{ slot: 0, position: 0, tokens: text(20, 3), draftCount: 0 }]);
  const [whole, checkpoint] = [drafted.save(0, "whole"), drafted.save(0, "partial")];
  const expected = goOn();

  drafted.load(0, "partial", checkpoint);
  drafted.trim(0, 20);
  expect(goOn()).toBe(expected);

  drafted.trim(0, 0);
  drafted.load(1, "whole", whole);
  drafted.copy(1, 0, -1, -1);
  drafted.trim(1, 0);
  expect(goOn()).toBe(expected);
});

test("a runtime without the drafting part refuses a drafter", async () => {
  const path = await syntheticModel("dense");
  const runtime = { ...target.runtime, manifest: { ...target.runtime.manifest, capabilities: ["core"] } };
  const spec = { ...(await specFor(path, { draft: { kind: "model", path } })), target: { ...target, runtime } };
  await expect(chooseDrafter(spec)).rejects.toThrow("cannot draft with a model");
});

test("a head of another width is refused before llama.cpp can abort", async () => {
  const path = await syntheticModel("hybrid");
  const spec = await specFor(path, { draft: { kind: "mtp", path: await syntheticModel("mtp-head") } });
  const sizes = { path, devices: [], only: "sizes" as const };
  using model = Model.load(core, sizes);
  model.facts.embeddingSize *= 2;
  const drafter = await chooseDrafter(spec);
  expect(() => drafter && new Pairing(spec, drafter, model, sizes)).toThrow("it is 256 wide and the model 512");
});
