import { expect, test } from "bun:test";
import { chunksOf, LOGITS_BATCH, type LogitsSource, measureQuality } from "../../../src/tools/quality/measure.ts";

const SIZE = 10;

/** A test double whose tokens are digits, and which is sure that each is followed by the next. */
function countingDouble(start: number[] = []): LogitsSource {
  return {
    vocabularyKey: "digits",
    start,
    tokenize: async (text) => [...text].map(Number),
    async logits(tokens, _position, rows) {
      const logits = new Float32Array(rows * SIZE);
      for (const [row, token] of tokens.slice(tokens.length - rows).entries()) {
        logits[row * SIZE + ((token + 1) % SIZE)] = 50;
      }
      return logits;
    },
  };
}

test("each chunk begins with the model's start token, and a partial one is dropped", async () => {
  expect(await chunksOf("12345678", countingDouble([9]), 4)).toEqual([
    [9, 1, 2, 3],
    [9, 5, 6, 7],
  ]);
});

test("a text shorter than a chunk is refused with its length", async () => {
  await expect(chunksOf("123", countingDouble(), 4)).rejects.toThrow("the text has 3 tokens");
});

test.each([4, 7, LOGITS_BATCH + 1, 2 * LOGITS_BATCH, 3 * LOGITS_BATCH + 5])(
  "each prediction in the second half of a chunk of %d meets the token that follows it",
  async (length) => {
    const model = countingDouble();
    const chunk = Array.from({ length }, (_, index) => index % SIZE);
    const quality = await measureQuality(model, model, [chunk, chunk]);
    expect(quality.tokens).toBe(2 * (Math.ceil(length / 2) - 1));
    expect(quality.perplexity).toBeCloseTo(1, 6);
  },
);

test("models with different vocabularies are refused", async () => {
  const other = { ...countingDouble(), vocabularyKey: "letters" };
  await expect(measureQuality(countingDouble(), other, [[1, 2, 3, 4]])).rejects.toThrow("different vocabularies");
});
