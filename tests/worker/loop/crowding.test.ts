import { expect, test } from "bun:test";
import type { ModelSettings } from "../../../src/common/inference/settings.ts";
import type { Context } from "../../../src/runtime/core/context.ts";
import { crowdingCheck } from "../../../src/worker/loop/crowding.ts";
import { syntheticModel } from "../../support/synthetic-models.ts";
import { specFor, target } from "../rig.ts";

const ADDED = { ...target.runtime, manifest: { ...target.runtime.manifest, name: "added" } };
const NO_ROWS = "Flash Attention over K/V rows not supported, set to disabled";
const CROWDED = { position: 4000, tokens: 512, usedCells: 30_000 };

/** The warnings that two such steps give. */
async function warningsOf(
  step: typeof CROWDED,
  runtime = ADDED,
  warnings = NO_ROWS,
  settings?: Partial<ModelSettings>,
) {
  const spec = { ...(await specFor(await syntheticModel("dense"), settings ?? {})), target: { ...target, runtime } };
  const contextDouble = { facts: { warnings } } as Context;
  const given: string[] = [];
  const check = await crowdingCheck(spec, contextDouble, (message) => given.push(message));
  for (const _ of [1, 2]) check?.([{ position: step.position, tokens: Array(step.tokens) }], step.usedCells);
  return given;
}

test("a prompt that reads long conversations of others gets one warning, with the way out", async () => {
  expect(await warningsOf(CROWDED)).toEqual([expect.stringContaining("--no-kv-unified")]);
});

test.each([
  ["one long conversation", { position: 60_000, usedCells: 80_000 }],
  ["a small pool", { usedCells: 12_000 }],
  ["a decode", { tokens: 1 }],
])("%s gets none", async (_, change) => {
  expect(await warningsOf({ ...CROWDED, ...change })).toEqual([]);
});

test("neither does a runtime that attends by rows, nor a layout that was asked for", async () => {
  expect(await warningsOf(CROWDED, target.runtime)).toEqual([]);
  expect(await warningsOf(CROWDED, ADDED, "")).toEqual([]);
  expect(await warningsOf(CROWDED, ADDED, NO_ROWS, { unifiedKv: true })).toEqual([]);
});
