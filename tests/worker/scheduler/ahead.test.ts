import { describe, expect, test } from "bun:test";
import { ArchiveDouble } from "./archive.ts";
import { Rig, range, request } from "./double.ts";

const SIZES = { cells: 65536, slots: 3, parallel: 2, batchSize: 2048, busyBatchSize: 256 };
const [OPENING, LOOP, RENDERED] = [range(3000, 10), range(2000, 10_000), range(1500, 20_000)];
const landmarks = { shared: 3000, beginnings: [1000, 2950], question: 3000 };

const KINDS = [
  ["full attention", undefined],
  ["checkpoints", 12],
] as const;

/** A question, and a tool loop of many steps. The last request has the id 20. */
function afterLoop(limits, archive?: ArchiveDouble) {
  const rig = new Rig({ ...SIZES, ...limits }, { archive });
  for (let step = 0; step <= 20; step++) {
    const tokens = [...OPENING, 1, 2, ...LOOP.slice(0, 100 * step)];
    rig.add(request(step, tokens, 1, { landmarks, turnEnds: [3000, tokens.length - 2] })).drain();
  }
  return rig;
}

const ahead = () => request(21, [...OPENING, ...RENDERED], 1, { ahead: { replaces: 20 } });
const followUp = () => request(22, [...OPENING, ...RENDERED, ...range(20)], 1);

describe.each(KINDS)("work ahead, with %s,", (_, checkpoints) => {
  test("starts where the loop began, takes short steps, and leaves a follow-up only its own tokens", () => {
    const rig = afterLoop({ checkpoints });
    const steps = rig.plans.length;
    rig.add(ahead()).drain();
    expect(rig.cached.get(21)).toBe(3000);
    const lengths = rig.plans.slice(steps).flatMap(({ chunks }) => chunks.map(({ tokens }) => tokens.length));
    expect(Math.max(...lengths)).toBe(256);

    rig.add(followUp()).drain();
    expect(rig.cached.get(22)).toBe(4500);
    expect(rig.scheduler.load.usedCells).toBe(4520);
  });

  test("keeps the old branch for a client that goes on with it", () => {
    const rig = afterLoop({ checkpoints }).add(ahead()).drain();
    rig.add(request(22, [...OPENING, 1, 2, ...LOOP, 5], 1)).drain();
    expect(rig.cached.get(22)).toBe(5002);
  });

  test("loses nothing when it is interrupted", () => {
    const rig = afterLoop({ checkpoints }).add(ahead());
    rig.step();
    rig.step();
    rig.scheduler.remove(21);
    expect(rig.add(followUp()).drain().cached.get(22)).toBe(3512);
  });

  test.each([{ slots: 2 }, { cells: 6000 }])("takes the old branch's room before another's, given %j", (limits) => {
    const rig = afterLoop({ checkpoints, ...limits });
    const other = range(600, 30_000);
    rig
      .add(request(30, other, 1))
      .drain()
      .add(ahead())
      .drain();
    rig.add(request(31, [...other, 1], 1)).drain();
    expect(rig.cached.get(31)).toBe(600);
  });
});

test.each([700, 1001, 2047, 2990])("a conversation that parts at %i of a shared start loses under 512 tokens", (at) => {
  const rig = afterLoop({ checkpoints: 12 });
  rig.add(request(30, [...OPENING.slice(0, at), ...range(50)], 1)).drain();
  expect(at - rig.cached.get(30)).toBeLessThan(512);
});

test.each([5, 2])(
  "with %i checkpoints, landmarks are saved at once, and a new worker starts from each",
  (checkpoints) => {
    const archive = new ArchiveDouble(true);
    afterLoop({ checkpoints }, archive).saveAll("landmarks");
    expect(Math.max(...archive.written.map(({ end }) => end))).toBe(3000);
    for (const length of [1000, 2950, 3000]) {
      const rig = new Rig({ ...SIZES, checkpoints: 5 }, { archive });
      rig.add(request(0, [...OPENING.slice(0, length), ...range(9)], 1)).drain();
      expect(rig.cached.get(0)).toBe(length);
    }
  },
);

test("the place where two conversations have parted is saved for the next restart", () => {
  const archive = new ArchiveDouble(true);
  afterLoop({ checkpoints: 5 }, archive).saveAll();
  const restarted = (other: number) => {
    const rig = new Rig({ ...SIZES, checkpoints: 12 }, { archive });
    const marks = { shared: 3000, beginnings: [1000], question: 3000 };
    rig.add(request(0, [...OPENING.slice(0, 2100), ...range(902, other)], 1, { landmarks: marks }));
    return rig.drain().saveAll().cached.get(0);
  };
  expect([restarted(40_000), restarted(50_000)]).toEqual([1000, 2048]);
});
