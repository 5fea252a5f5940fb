import { expect, test } from "bun:test";
import { rareTokens } from "../../../src/worker/drafters/common-tokens.ts";

const QWEN = 248_320;
const text = (rareEvery: number) => ({
  tokens: Array.from({ length: 300 }, (_, index) => (index % rareEvery === 0 ? 150_000 : 500)),
});
const sizeOf = ({ start, end }) => end - start;

test("a head leaves out most of the vocabulary, but not its first tokens or its special ones", () => {
  expect(rareTokens(QWEN, [text(100), text(50)])).toEqual({ start: 82_688, end: 247_296 });
});

test.each([
  ["one sequence often has a rare token", QWEN, [text(100), text(8)]],
  ["a sequence is not known", QWEN, [{}]],
  ["the vocabulary is small", 4096, [{ tokens: [1, 2, 3] }]],
])("it leaves out nothing where %s", (_, size, sequences) => {
  expect(sizeOf(rareTokens(size, sequences))).toBe(0);
});
