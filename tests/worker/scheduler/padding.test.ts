import { expect, test } from "bun:test";
import type { Limits } from "../../../src/worker/scheduler/types.ts";
import { Rig, range, request } from "./double.ts";

const OWN_POOLS = { shares: false, cells: Infinity, slots: 8, parallel: 8, batchSize: 2 ** 15, busyBatchSize: 2 ** 15 };

/** The padding of a step that decodes two requests, between whose slots lie cached prompts of these lengths. */
function paddingAround(cached: number[], limits: Partial<Limits> = { paddedSlotCells: 16_384 }) {
  const rig = new Rig({ ...OWN_POOLS, ...limits });
  const between = cached.map((length, index) => request(2 + index, range(length, 10 + index), 1));
  rig.add(request(0, [1, 2], 9), ...between, request(1, [3, 4], 9));
  for (const _ of range(3)) rig.step();
  return rig.plans[2].padding;
}

test("idle slots between two that decode get a token each, at their ends", () => {
  expect(paddingAround([5, 7])).toEqual([
    { slot: 1, position: 5, length: 1 },
    { slot: 2, position: 7, length: 1 },
  ]);
});

test.each([
  ["consecutive slots", [], undefined],
  ["a wide gap", [5, 5, 5, 5, 5], undefined],
  ["a gap that holds a long conversation", [13_000], undefined],
  ["a gap with a full slot", [5, 64], { paddedSlotCells: 64 }],
  ["a model that cannot drop it again", [5], {}],
])("there is none for %s", (_, cached, limits) => {
  expect(paddingAround(cached, limits)).toBeUndefined();
});
