import { expect, test } from "bun:test";
import fc from "fast-check";
import { type Heard, inPassages, type Passage } from "../../../src/runtime/speech/passages.ts";
import { SAMPLES_PER_MS, SAMPLES_PER_SECOND } from "../../../src/runtime/speech/recording.ts";

/** A second that is spoken starts with its own number plus one, which the double of Whisper takes for a word. */
function* recording(seconds: number, spoken: (second: number) => boolean) {
  for (let second = 0; second < seconds; second++) {
    const samples = new Float32Array(SAMPLES_PER_SECOND);
    if (spoken(second)) samples.set([0, second + 1]);
    yield samples;
  }
}

/** A test double of Whisper, which hears `stride` seconds of a window. */
function hearing(stride: number, silence = 0) {
  return ({ samples }: Passage): Heard => {
    const segments: Heard["segments"] = [];
    const reached = Math.min(samples.length, stride * SAMPLES_PER_SECOND);
    for (let start = 0; start * SAMPLES_PER_MS < reached; start++) {
      const id = samples[start * SAMPLES_PER_MS + 1] - 1;
      const times = { start, end: start + 1 };
      if (id >= 0) segments.push({ ...times, silence, tokens: [{ ...times, id, bytes: "", logprob: 0 }] });
    }
    return { language: "english", segments, reachedPercent: Math.floor((100 * reached) / samples.length) };
  };
}

test("each word is heard once and at its time, whatever the pauses", async () => {
  const lengths = fc.oneof(fc.constantFrom(39, 40, 41), fc.integer({ min: 1, max: 150 }));
  const [strides, pauses] = [fc.constantFrom(10, 20, 30), fc.constantFrom(1, 7, 30, 100)];
  const property = fc.asyncProperty(lengths, strides, pauses, async (seconds, stride, every) => {
    const spoken = (second: number) => second % every === 0;
    const { segments, duration } = await inPassages(recording(seconds, spoken), 240, hearing(stride));
    const said = Array.from({ length: seconds }, (_, second) => second).filter(spoken);
    expect(segments.map(({ start, tokens: [token] }) => [token.id, start, token.start])).toEqual(
      said.map((second) => [second, 1000 * second, 1000 * second]),
    );
    expect(duration).toBe(1000 * seconds);
  });
  await fc.assert(property, { seed: 1, numRuns: 30 });
});

test("Whisper's doubt drops the text of a click, and not that of a longer sound", async () => {
  const heard = async (clicks: number) =>
    (
      await inPassages(
        recording(20, (second) => second < clicks),
        240,
        hearing(30, 0.9),
      )
    ).segments;
  expect(await heard(1)).toHaveLength(0);
  expect(await heard(8)).toHaveLength(8);
});

test("a recording that runs past the limit is refused, and is not cut", async () => {
  const silence = (seconds: number) => recording(seconds, () => false);
  expect((await inPassages(silence(360), 6, hearing(30))).duration).toBe(360_000);
  await expect(inPassages(silence(Infinity), 6, hearing(30))).rejects.toThrow("is longer than 6 minutes");
});
