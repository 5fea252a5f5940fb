import { expect, test } from "bun:test";
import fc from "fast-check";
import { type Heard, inPassages, type Passage } from "../../../src/runtime/speech/passages.ts";
import { SAMPLES_PER_SECOND } from "../../../src/runtime/speech/recording.ts";

/** Each second holds its own number, which the double of Whisper takes for a word if `spoken` says so. */
function* recording(seconds: number) {
  for (let second = 0; second < seconds; second++) yield new Float32Array(SAMPLES_PER_SECOND).fill(second);
}

/** A test double of Whisper, whose windows advance by `stride` seconds. */
function hearing(stride: number, spoken: (second: number) => boolean) {
  return ({ samples, stopPercent = 100 }: Passage): Heard => {
    const length = samples.length / SAMPLES_PER_SECOND;
    const segments: Heard["segments"] = [];
    let at = 0;
    for (; at < length && Math.floor((100 * at) / length) < stopPercent; at += stride) {
      if (stopPercent < 100) expect(at + 30).toBeLessThan(length);
      for (let second = at; second < Math.min(at + stride, length); second++) {
        const id = samples[second * SAMPLES_PER_SECOND];
        const times = { start: 1000 * second, end: 1000 * (second + 1) };
        if (spoken(id)) segments.push({ ...times, silence: 0, tokens: [{ ...times, id, bytes: "", logprob: 0 }] });
      }
    }
    return { language: "english", segments, reachedPercent: Math.floor((100 * at) / length) };
  };
}

test("each word is heard once and at its time, whatever the pauses", async () => {
  const lengths = fc.oneof(fc.constantFrom(299, 300, 301), fc.integer({ min: 1, max: 1000 }));
  const [strides, pauses] = [fc.integer({ min: 1, max: 30 }), fc.constantFrom(1, 7, 400)];
  const property = fc.asyncProperty(lengths, strides, pauses, async (seconds, stride, every) => {
    const spoken = (second: number) => second % every === 0;
    const { segments, duration } = await inPassages(recording(seconds), 240, hearing(stride, spoken));
    const said = Array.from({ length: seconds }, (_, second) => second).filter(spoken);
    expect(segments.map(({ start, tokens: [token] }) => [token.id, start, token.start])).toEqual(
      said.map((second) => [second, 1000 * second, 1000 * second]),
    );
    expect(duration).toBe(1000 * seconds);
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test("a recording that runs past the limit is refused, and is not cut", async () => {
  const hear = hearing(30, () => false);
  expect((await inPassages(recording(360), 6, hear)).duration).toBe(360_000);
  await expect(inPassages(recording(Infinity), 6, hear)).rejects.toThrow("is longer than 6 minutes");
});
