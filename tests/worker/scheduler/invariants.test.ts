import { expect, test } from "bun:test";
import fc from "fast-check";
import { DraftPolicy } from "../../../src/worker/drafting/policy.ts";
import type { Limits, Request, Span } from "../../../src/worker/scheduler/types.ts";
import { ArchiveDouble } from "./archive.ts";
import { expectedTokens, Rig, range, request, seeded } from "./double.ts";

const CELLS = 260;

/** Prompts, batches and the pool are this many times as large where prompts have to be long enough to be saved. */
const SAVED_SCALE = 9;

// Prompts are built of a few turns, so that they often begin alike. Turns 4 and 5 hold an image.
const turn = fc.integer({ min: 0, max: 5 });
const action = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({
      kind: fc.constant("add" as const),
      turns: fc.array(turn, { minLength: 1, maxLength: 4 }),
      continues: fc.option(fc.nat()),
      replaces: fc.option(fc.nat(), { freq: 2 }),
      generate: fc.integer({ min: 1, max: 90 }),
      reuse: fc.integer({ min: 0, max: 7 }).map(Boolean),
      salt: fc.constantFrom(undefined, undefined, undefined, "a", "b"),
      adapters: fc.constantFrom(undefined, undefined, undefined, undefined, "1"),
      priority: fc.constantFrom(0, 0, 0, -1, 1),
    }),
  },
  { weight: 4, arbitrary: fc.record({ kind: fc.constant("step" as const), count: fc.integer({ min: 1, max: 40 }) }) },
  { weight: 2, arbitrary: fc.record({ kind: fc.constantFrom("cancel", "save", "damage", "erase"), which: fc.nat() }) },
);
type Action = typeof action extends fc.Arbitrary<infer Value> ? Value : never;

const sizes = fc.record({
  parallel: fc.integer({ min: 1, max: 4 }),
  spareSlots: fc.integer({ min: 0, max: 2 }),
  batchSize: fc.constantFrom(8, 33, 128),
  microBatches: fc.constantFrom(1, 1, 3),
  minChunk: fc.constantFrom(1, 12),
});

const CHEAP_DRAFTS = {
  steps: [
    [1, 1],
    [21, 2],
  ],
  drafterShare: 0,
};

const DEVICES: Record<string, Partial<Limits> & { saves?: true }> = {
  "a unified pool with drafts": { draftTokens: 6 },
  "recurrent state": { checkpoints: 3 },
  "a unified pool with an archive": { draftTokens: 6, saves: true },
  "recurrent state with an archive": { checkpoints: 3, saves: true },
  "checkpoints within chunks, with an archive": { checkpoints: 3, checkpointsPerStep: 2, saves: true },
  "a pool for each slot": { shares: false, cells: Infinity, draftTokens: 6 },
  "a pool for each slot, with copies": { shares: false, cells: Infinity, leastCopy: 15, draftTokens: 6 },
  "a pool for each slot, with copies, padding and an archive": {
    shares: false,
    cells: Infinity,
    leastCopy: 15,
    paddedSlotCells: 4096,
    draftTokens: 6,
    saves: true,
  },
  "recurrent state in a pool for each slot, with an archive": {
    shares: false,
    cells: Infinity,
    checkpoints: 3,
    saves: true,
  },
  "recurrent state in a pool for each slot": { shares: false, cells: Infinity, checkpoints: 3 },
  "recurrent state in a pool for each slot, with copies": {
    shares: false,
    cells: Infinity,
    leastCopy: 15,
    checkpoints: 3,
  },
  "a ladder and one sequence a batch": { ladder: [1, 4, 16], sequencesPerBatch: 1, draftTokens: 6 },
};

function promptOf(add: Extract<Action, { kind: "add" }>, earlier: Request[], scale: number): Request {
  const before = add.continues === null ? undefined : earlier[add.continues % earlier.length];
  const base = before && before.maxLength < 150 * scale ? before : undefined;
  const tokens = base ? [...base.tokens, ...expectedTokens(base)] : [];
  const spans: Span[] = [...(base?.spans ?? [])];
  const turnEnds = [...(base?.turnEnds ?? [])];
  for (const each of add.turns.slice(0, base ? 1 : 4)) {
    if (each >= 4) {
      spans.push({ start: tokens.length, cells: 10, positions: 3 });
      tokens.push(...range(10).map((cell) => (cell < 2 ? -1 : -each)));
    }
    turnEnds.push(tokens.push(...range(scale * (5 + 7 * each)).map((index) => (index < 3 ? 9 : (index * each) % 5))));
  }
  const { reuse, priority, adapters } = add;
  const salt = [add.salt, adapters].join();
  const generate = Math.min(add.generate, scale * CELLS - tokens.length);
  const ahead = add.replaces === null || !reuse ? undefined : { replaces: add.replaces % earlier.length };
  const landmarks = { shared: turnEnds[1] ?? 0, beginnings: turnEnds.slice(0, 2), question: turnEnds.at(-2) };
  const more = { spans, turnEnds, reuse, priority, adapters, salt, ahead, landmarks };
  return request(earlier.length, tokens, generate, more);
}

// The rig also throws if a request uses state of another salt, or if a private prompt is shared or saved.
test.each(Object.keys(DEVICES))("every request gets the tokens it would get alone, on %s", (name) => {
  const { saves, ...device } = DEVICES[name];
  const scale = saves ? SAVED_SCALE : 1;
  const property = fc.property(sizes, fc.array(action, { maxLength: 40, size: "max" }), (size, actions) => {
    const slots = size.parallel + size.spareSlots;
    const batches = { batchSize: scale * size.batchSize, busyBatchSize: scale * Math.min(size.batchSize, 20) };
    const limits = { ...size, ...batches, slots, cells: scale * CELLS, ...device };
    const archive = saves && new ArchiveDouble(limits.checkpoints !== undefined);
    const drafter = new DraftPolicy({ maxTokens: 5, equalLengths: size.parallel === 3, typicalCosts: CHEAP_DRAFTS });
    const rig = new Rig(limits, { archive, drafter, history: drafter.history });
    const requests: Request[] = [];
    const cancelled = new Set<number>();

    for (const each of actions) {
      if (each.kind === "add") {
        requests.push(promptOf(each, requests, scale));
        rig.add(requests[requests.length - 1]);
      } else if (each.kind === "step") {
        for (let count = 0; count < each.count; count++) rig.step(count % 4 > 1);
      } else if (each.kind === "erase") {
        rig.scheduler.eraseCache();
      } else if (each.kind === "cancel") {
        cancelled.add(each.which % requests.length);
        rig.scheduler.remove(each.which % requests.length);
      } else if (each.kind === "save") {
        rig.saveAll(each.which % 2 ? "any" : "landmarks");
      } else if (archive?.written.length) {
        archive.damage(archive.written[each.which % archive.written.length]);
      }
    }
    rig.drain();

    for (const each of requests) {
      const generated = rig.generated.get(each.id) ?? [];
      expect(generated).toEqual(expectedTokens(each).slice(0, cancelled.has(each.id) ? generated.length : Infinity));
    }
    expect([...rig.held].filter((id) => !requests[id].reuse)).toEqual([]);
    rig.scheduler.eraseCache();
    expect(rig.drain().scheduler.load).toEqual({ running: 0, waiting: 0, usedCells: 0 });
  });
  fc.assert(property, seeded(saves ? 50 : 100));
});
