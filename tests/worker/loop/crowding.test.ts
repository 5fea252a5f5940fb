import { expect, test } from "bun:test";
import { crowdingWarning } from "../../../src/worker/loop/crowding.ts";

const CROWDED = { position: 4000, tokens: 512, usedCells: 30_000 };

/** The warnings that two such steps give. */
function warningsOf({ position, tokens, usedCells }: typeof CROWDED) {
  const given: string[] = [];
  const observer = crowdingWarning("rocm", (message) => given.push(message));
  const step = { plan: { chunks: [{ position, tokens: Array(tokens) }] }, load: { usedCells } };
  for (const _ of [1, 2]) observer.afterStep(step);
  return given;
}

test("a prompt that reads long conversations of others gets one warning, with the way out", () => {
  expect(warningsOf(CROWDED)).toEqual([expect.stringContaining("--no-kv-unified")]);
});

test.each([
  ["one long conversation", { position: 60_000, usedCells: 80_000 }],
  ["a small pool", { usedCells: 12_000 }],
  ["a decode", { tokens: 1 }],
])("%s gets none", (_, change) => {
  expect(warningsOf({ ...CROWDED, ...change })).toEqual([]);
});
