import { expect, test } from "bun:test";
import fc from "fast-check";
import vulkan from "../../../config/devices/vulkan.json";
import { ladderOf, parseShape, shapeId, shapeOf, shapeSet } from "../../../src/common/inference/shapes.ts";

const EXACT = { kind: "exact", ladder: [1, 4, 16, 64, 256, 512], depths: [], caches: {} };
const REACH = { batchSize: 512, sequences: 12, draftRows: 20, cells: 8192 };
const SEEDED = { seed: 1, numRuns: 500 };

test("the likeliest shapes come first: a full prompt chunk and one decode, at each depth", () => {
  expect(shapeSet(vulkan.shapes, REACH).slice(0, 4).map(shapeId)).toEqual([
    "1x512@0",
    "1x1@0",
    "1x512@1536",
    "1x1@1536",
  ]);
});

test("a batch size off the ladder is a class of its own, but no rung where counts are compiled", () => {
  expect(ladderOf(vulkan.shapes, 1024).slice(-2)).toEqual([512, 1024]);
  expect(ladderOf(EXACT, 300)).toEqual([1, 4, 16, 64, 256]);
});

test("where classes are compiled, every batch counts as a shape of the set", () => {
  const set = shapeSet(vulkan.shapes, REACH).map(shapeId);
  const chunks = fc.array(fc.oneof(fc.constant(1), fc.integer({ min: 1, max: 42 })), { minLength: 1, maxLength: 12 });
  const property = fc.property(chunks, fc.nat(8192), (lengths, used) => {
    const cells = Math.max(
      used,
      lengths.reduce((sum, length) => sum + length),
    );
    expect(set).toContain(shapeId(shapeOf(vulkan.shapes, REACH, lengths, cells)));
  });
  fc.assert(property, SEEDED);
});

test("where counts are compiled, the set has every rung at every KV length", () => {
  const reach = { ...REACH, sequences: 1 };
  const set = shapeSet(EXACT, reach).map(shapeId);
  const property = fc.property(fc.constantFrom(...EXACT.ladder), fc.nat(8192), (tokens, used) => {
    expect(set).toContain(shapeId(shapeOf(EXACT, reach, [tokens], Math.max(used, tokens))));
  });
  fc.assert(property, SEEDED);
});

test("an id reads back as its shape, and anything else as none", () => {
  const set = shapeSet(vulkan.shapes, REACH);
  expect(set.map(shapeId).flatMap(parseShape)).toEqual(set);
  expect(["projector", "0x1@0", "1x1"].flatMap(parseShape)).toEqual([]);
});
