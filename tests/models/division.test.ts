import { expect, test } from "bun:test";
import rocm from "../../config/devices/rocm.json";
import vulkan from "../../config/devices/vulkan.json";
import { DEFAULT_SETTINGS } from "../../src/common/inference/settings.ts";
import { GiB } from "../../src/common/support/units.ts";
import { slotCellsOf } from "../../src/models/division.ts";
import { withKvFor } from "../../src/models/fit.ts";

/** A model of 16 GiB on a GPU with `free` GiB, whose context takes `kv` GiB. */
function planOf(contextSize: number, kv: number, free: number) {
  const uses = [{ device: "ROCm0", weights: 16 * GiB, kv: kv * GiB, scratch: 0 }];
  return { contextSize, uses, needs: [{ pool: "ROCm0", bytes: (16 + kv) * GiB, free: free * GiB, kv: kv * GiB }] };
}

function slotCells(memory, settings = {}, profile = rocm) {
  const target = { profile, runtime: { traits: { attention: "paged" } } };
  return slotCellsOf({ target, settings: { ...DEFAULT_SETTINGS, ...settings }, model: {} }, memory, 3 * GiB);
}

test.each([
  ["the whole context where memory allows", planOf(65_536, 2, 100), 65_536],
  ["a short context whole", planOf(4096, 1, 100), 4096],
  ["no more than can be saved", planOf(65_536, 6, 100), 32_768],
  ["no more than a quarter of the free memory buys", planOf(65_536, 2, 26), 32_768],
  ["no pool that an agent's first turns would outgrow", planOf(65_536, 2, 19), undefined],
  ["no larger pool where its size is unknown", planOf(65_536, 0, 100), undefined],
])("with no flags, each slot gets %s", (_, memory, cells) => expect(slotCells(memory)).toBe(cells));

test("a context that the user has sized is shared out, and never grows", () => {
  expect(slotCells(planOf(131_072, 4, 100), { contextSize: 131_072 })).toBe(32_768);
  expect(slotCells(planOf(32_768, 1, 100), { contextSize: 32_768 })).toBeUndefined();
  expect(slotCells(planOf(32_768, 1, 100), { contextSize: 32_768, divideContext: true })).toBe(8192);
});

test("paged attention keeps one pool", () => expect(slotCells(planOf(65_536, 2, 100), {}, vulkan)).toBeUndefined());

test("the plan counts the pools that have grown", () => {
  expect(withKvFor(planOf(65_536, 2, 100), 4 * 65_536)).toEqual(planOf(4 * 65_536, 8, 100));
});
