import { describe, expect, test } from "bun:test";
import fc from "fast-check";
import { BLOCK_CELLS } from "../../../src/worker/cache/blocks.ts";
import type { Limits, Request } from "../../../src/worker/scheduler/types.ts";
import { EXPENSIVE_CELLS } from "../../../src/worker/scheduler/types.ts";
import { ArchiveDouble } from "./archive.ts";
import { expectedTokens, Rig, range, request, seeded } from "./double.ts";

const BATCHES = { batchSize: 256, busyBatchSize: 128 };

/** Conversations on a rig. None has a token in common with another. */
class Traffic {
  private nextToken = 100;
  private nextId = 0;

  constructor(readonly rig: Rig) {}

  /** Adds a request that begins a conversation, or continues one with its reply. */
  send(length: number, generate: number, before?: Request): Request {
    const history = before ? [...before.tokens, ...expectedTokens(before)] : [];
    const sent = request(this.nextId++, [...history, ...range(length, this.nextToken)], generate);
    this.nextToken += length;
    this.rig.add(sent);
    return sent;
  }

  finish({ id }: Request): void {
    while (!this.rig.finished.includes(id)) expect(this.rig.step()).toBeTrue();
  }

  /** How much of what `before` had computed was computed again for `next`. */
  recomputed(before: Request, next: Request): number {
    return before.maxLength - 1 - (this.rig.cached.get(next.id) ?? 0);
  }
}

const short = fc.record({
  length: fc.integer({ min: 1, max: 60 }),
  generate: fc.integer({ min: 1, max: 8 }),
  steps: fc.nat(6),
});

describe.each<[string, Partial<Limits>, number, number]>([
  ["attention", {}, 8, BLOCK_CELLS],
  // What follows the last checkpoint gets one of its own only if it is expensive.
  ["recurrent", { checkpoints: 4 }, 1, EXPENSIVE_CELLS - 1],
])("with %s state", (_, model, spareSlots, lostAtEnd) => {
  const limitsOf = (parallel: number, cells: number) => ({
    ...model,
    ...BATCHES,
    parallel,
    slots: parallel + spareSlots,
    cells,
  });
  const newArchive = () => new ArchiveDouble(model.checkpoints !== undefined);

  test("a long conversation recomputes nothing among short requests, with no archive to fall back on", () => {
    const turns = fc.array(fc.array(short, { maxLength: 60, size: "max" }), { minLength: 1, maxLength: 3 });
    const property = fc.property(fc.integer({ min: 1, max: 4 }), turns, (parallel, turns) => {
      const traffic = new Traffic(new Rig(limitsOf(parallel, 4096)));
      let before = traffic.send(2000, 10);
      traffic.finish(before);
      for (const chatter of turns) {
        for (const { length, generate, steps } of chatter) {
          traffic.send(length, generate);
          for (const _ of range(steps)) traffic.rig.step();
        }
        const next = traffic.send(50, 10, before);
        traffic.finish(next);
        expect(traffic.recomputed(before, next)).toBe(0);
        before = next;
      }
    });
    fc.assert(property, seeded(40));
  });

  test("long conversations that outgrow the slots and the pool lose only their ends, on a server that is never idle", () => {
    const turn = fc.record({
      who: fc.nat(11),
      added: fc.integer({ min: 1, max: 200 }),
      generate: fc.integer({ min: 1, max: 20 }),
      chatter: fc.array(short, { maxLength: 3 }),
    });
    const sizes = fc.record({ parallel: fc.integer({ min: 1, max: 3 }), cells: fc.constantFrom(3000, 20_000) });
    const property = fc.property(
      sizes,
      fc.array(turn, { maxLength: 30, size: "max" }),
      ({ parallel, cells }, turns) => {
        const traffic = new Traffic(new Rig(limitsOf(parallel, cells), { archive: newArchive() }));
        const latest = new Map<number, Request>();
        const pairs: [Request, Request][] = [];
        for (const { who, added, generate, chatter } of turns) {
          const before = latest.get(who);
          if (before) traffic.finish(before);
          const next = traffic.send(before ? added : EXPENSIVE_CELLS + 16 + 4 * added, generate, before);
          latest.set(who, next);
          if (before) pairs.push([before, next]);
          for (const { length, generate, steps } of chatter) {
            traffic.send(length, generate);
            for (const _ of range(steps)) traffic.rig.step();
          }
        }
        traffic.rig.drain();
        for (const pair of pairs) expect(traffic.recomputed(...pair)).toBeLessThanOrEqual(lostAtEnd);
      },
    );
    fc.assert(property, seeded(40));
  });

  test("a stream has a token in every step while a long prompt is saved and restored, a few blocks at a time", () => {
    const archive = newArchive();
    const traffic = new Traffic(new Rig(limitsOf(2, 6000), { archive }));
    const { rig } = traffic;
    const long = traffic.send(5000, 1);
    traffic.finish(long);
    const from = rig.plans.length;
    const stream = traffic.send(5, 200);
    traffic.finish(traffic.send(5000, 1));
    const again = traffic.send(10, 1, long);
    traffic.finish(again);

    expect(traffic.recomputed(long, again)).toBeLessThanOrEqual(lostAtEnd);
    expect(new Set(archive.written.map(({ kind, key }) => kind + key)).size).toBe(archive.written.length);
    for (const { chunks, operations, transfer } of rig.plans.slice(from)) {
      expect(chunks.map(({ id }) => id)).toContain(stream.id);
      expect(operations.filter(({ kind }) => kind === "save").length).toBeLessThanOrEqual(5);
      expect(transfer?.kind === "restore" ? transfer.count : 0).toBeLessThanOrEqual(2);
    }
  });

  test("no request waits for saving that takes nearly as long as computing", () => {
    const archive = Object.assign(newArchive(), { worthWaitingFor: false });
    const traffic = new Traffic(new Rig(limitsOf(1, 3000), { archive }));
    for (const _ of range(3)) traffic.finish(traffic.send(2000, 1));
    expect(archive.written).toEqual([]);
  });

  test("a long conversation that has ended gives way to short ones in the end", () => {
    const traffic = new Traffic(new Rig(limitsOf(1, 1000)));
    const ended = traffic.send(900, 1);
    for (const _ of range(300)) traffic.finish(traffic.send(150, 1));
    expect(traffic.rig.held.has(ended.id)).toBeFalse();
  });
});

test("with one checkpoint for each slot, agents that drop their replies resume within 32 tokens of their last prompt", () => {
  const agents = fc.array(fc.integer({ min: 100, max: 9000 }), { minLength: 1, maxLength: 6 });
  const property = fc.property(agents, fc.integer({ min: 40, max: 700 }), (lengths, added) => {
    const slots = lengths.length + 1;
    const rig = new Rig({ ...BATCHES, parallel: lengths.length, slots, cells: 100_000, checkpoints: slots });
    for (const turn of range(3)) {
      const ids = lengths.map((_, agent) => 10 * turn + agent);
      for (const [agent, id] of ids.entries())
        rig.add(request(id, range(lengths[agent] + turn * added, 20_000 * (agent + 1)), 5));
      rig.drain();
      for (const [agent, id] of turn > 0 ? ids.entries() : [])
        expect(rig.cached.get(id)).toBeGreaterThanOrEqual(lengths[agent] + (turn - 1) * added - 32);
    }
  });
  fc.assert(property, seeded(20));
});
