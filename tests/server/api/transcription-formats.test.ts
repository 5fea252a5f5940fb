import { expect, test } from "bun:test";
import { transcriptionResponse } from "../../../src/server/api/audio/formats.ts";

/** The timed words of a segment whose tokens are two bytes long, so that some end inside a character. */
async function wordsOf(pieces: string[]) {
  const tokens = pieces
    .flatMap((piece) =>
      Buffer.from(piece)
        .toString("hex")
        .match(/.{1,4}/g),
    )
    .map((bytes, id) => ({ id, bytes, start: 100 * id, end: 100 * (id + 1), logprob: 0 }));
  const result = { language: "chinese", duration: 9000, segments: [{ start: 0, end: 9000, silence: 0, tokens }] };
  return (await transcriptionResponse(result, "verbose_json", { timesWords: true }).json()).words;
}

test.each([
  [
    ["今天", "天气", "很好", "。"],
    ["今天", "天气", "很好。"],
  ],
  [
    [" ", "東京", "へ", "iPhone", "を"],
    ["東京", "へ", "iPhone", "を"],
  ],
  [
    ["ภาษา", "ไทย"],
    ["ภาษา", "ไทย"],
  ],
  [
    [" It", "'s", " well", "-", "known", "."],
    ["It's", "well-known."],
  ],
])("%j gives the words %j", async (pieces, words) => {
  const timed = await wordsOf(pieces);
  expect(timed.map(({ word }) => word)).toEqual(words);
  expect(timed[1].start).toBe(timed[0].end);
});
