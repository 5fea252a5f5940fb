import { describe, expect, test } from "bun:test";
import fc from "fast-check";
import { LIMITS, Rig, range, request, seeded } from "./double.ts";

const LONG = 2000;

/** The steps that a prompt takes beside streams, when no other prompt passes it. */
const stepsFor = (length: number) => Math.ceil(length / (LIMITS.busyBatchSize - LIMITS.parallel));

const short = fc.record({ length: fc.integer({ min: 1, max: 24 }), generate: fc.integer({ min: 1, max: 12 }) });

describe.each([
  ["attention", {}],
  ["recurrent", { checkpoints: 8 }],
])("with %s state", (_, model) => {
  test("a short request passes a long prompt, and the requests that wait for its prefix", () => {
    const property = fc.property(fc.nat(10), fc.nat(25), short, (followers, after, { length, generate }) => {
      const rig = new Rig(model).add(
        ...range(1 + followers, 1).map((id) => request(id, [...range(LONG), -id + 99, 5], 2)),
      );
      for (const _ of range(after)) rig.step();
      rig.add(request(0, range(length, 5000), generate)).drain();
      expect(rig.waited.get(0)).toBeLessThanOrEqual(model.checkpoints ? 2 : 1);
    });
    fc.assert(property, seeded(40));
  });

  test("a long prompt is not starved of steps or cells by short requests that never stop coming", () => {
    const others = fc.array(
      fc.record({ length: fc.integer({ min: 1, max: 300 }), generate: fc.integer({ min: 1, max: 12 }) }),
      { minLength: 1 },
    );
    const property = fc.property(
      others,
      fc.nat(20),
      fc.constantFrom(LONG + 10, 4096),
      fc.boolean(),
      (others, after, cells, adapted) => {
        const rig = new Rig({ ...model, cells });
        let id = 0;
        const crowdedStep = () => {
          while (rig.scheduler.load.waiting < 3) {
            const { length, generate } = others[id++ % others.length];
            rig.add(request(id, range(length, 1000 * id), generate, adapted ? { adapters: "1", salt: "1" } : {}));
          }
          rig.step();
        };
        for (const _ of range(after)) crowdedStep();
        // Those before it are at most the running ones and three. It then has about every other step.
        const bound = 3 * ((LIMITS.parallel + 3) * (stepsFor(300) + 12) + stepsFor(LONG));
        rig.add(request(0, range(LONG), 1));
        for (let steps = 0; !rig.waited.has(0); steps++) {
          expect(steps).toBeLessThan(bound);
          crowdedStep();
        }
      },
    );
    fc.assert(property, seeded(40));
  });

  test("requests start by priority, and then in order of arrival", () => {
    const property = fc.property(fc.array(fc.integer({ min: -2, max: 2 }), { maxLength: 12 }), (priorities) => {
      const requests = priorities.map((priority, id) => request(id, range(40, 100 * id), 3, { priority }));
      const { finished } = new Rig({ ...model, parallel: 1 }).add(...requests).drain();
      expect(finished).toEqual(range(requests.length).sort((a, b) => priorities[a] - priorities[b]));
    });
    fc.assert(property, seeded(40));
  });

  test("when cells run out, the request of the highest priority number gives way, though it came first", () => {
    const rig = new Rig({ ...model, cells: 256 }).add(request(0, range(40), 150, { priority: 1 }));
    rig.step();
    expect(rig.add(request(1, range(40, 100), 150)).drain().finished).toEqual([1, 0]);
  });
});

test("a request that waits for cells does not hold up one that fits", () => {
  const rig = new Rig({ cells: 1000 }).add(request(0, range(600), 100), request(1, range(600, 1000), 1));
  expect(rig.add(request(2, [7, 7], 1)).drain().finished).toEqual([2, 0, 1]);
});

test("streams with different adapters take turns of a bounded length", () => {
  const requests = ["a", "b", "c"].map((adapters, id) => request(id, [1, 2], 40, { adapters, salt: adapters }));
  const served = new Rig()
    .add(...requests)
    .drain()
    .plans.map(({ chunks }) => chunks[0].id);
  expect(served.slice(0, 96)).toEqual([0, 1, 2, 0, 1, 2].flatMap((id) => Array(16).fill(id)));
});

test("a request does not wait for the same prompt under another salt", () => {
  const rig = new Rig().add(request(0, range(500), 1, { salt: "a" }), request(1, range(500), 1, { salt: "b" })).drain();
  expect([rig.plans[0].admitted, rig.computedTokens]).toEqual([[0, 1], 1000]);
});
