import { expect, test } from "bun:test";
import fc from "fast-check";
import { skeletonOf } from "../../../../src/server/chat/prompt/fit.ts";
import { applyFolds, FOLDS_BY_COST } from "../../../../src/server/chat/prompt/folds.ts";
import type { Turn } from "../../../../src/server/chat/prompt/turns.ts";

function round(index: number): Turn[] {
  const id = `id${index}`;
  return [
    { role: "assistant", text: index % 2 ? "Looking." : "", calls: [{ id, name: "read", arguments: "{}" }] },
    { role: "tool", text: "Found.", calls: [], answers: { id } },
  ];
}

test("more rounds of the same kinds leave the skeleton as it is", () => {
  const skeleton = (length: number) => skeletonOf(Array.from({ length }, (_, index) => round(index)).flat());
  expect(skeleton(200)).toEqual(skeleton(10));
});

test("no choice of folds loses or repeats a text", () => {
  const shapes = fc.array(
    fc.record({
      role: fc.constantFrom("system", "developer", "user", "assistant", "tool"),
      calls: fc.nat(3),
      id: fc.nat(3),
    }),
    { minLength: 1 },
  );
  const words = (turns: Turn[]) =>
    JSON.stringify(turns)
      .match(/word[\d.]+/g)
      ?.sort();
  const property = fc.property(shapes, fc.subarray([...FOLDS_BY_COST]), (shaped, folds) => {
    const turns = shaped.map(
      ({ role, calls, id }, index): Turn => ({
        role,
        text: `word${index}`,
        calls: Array.from({ length: role === "assistant" ? calls : 0 }, (_, call) => ({
          id: `${call}`,
          name: "read",
          arguments: `{"path":"word${index}.${call}"}`,
        })),
        answers: role === "tool" ? { id: `${id}` } : undefined,
      }),
    );
    expect(words(applyFolds(turns, folds))).toEqual(words(turns));
  });
  fc.assert(property, { seed: 8, numRuns: 2000 });
});
