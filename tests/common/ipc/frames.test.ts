import { expect, test } from "bun:test";
import fc from "fast-check";
import { frameReader, frames, JSON_TEXT, STRUCTURED } from "../../../src/common/ipc/frames.ts";

test.each([
  ["structured", STRUCTURED],
  ["JSON", JSON_TEXT],
])("%s messages come out as they went in, wherever the stream is cut", (_, encoding) => {
  const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });
  const property = fc.property(fc.array(fc.string({ unit: "grapheme" })), sizes, (messages, cuts) => {
    const bytes = frames(messages, encoding);
    const received: string[] = [];
    const read = frameReader((message: string) => received.push(message), encoding);
    for (let at = 0, count = 0; at < bytes.length; at += cuts[count++ % cuts.length]) {
      read(bytes.subarray(at, at + cuts[count % cuts.length]));
    }
    expect(received).toEqual(messages);
  });
  fc.assert(property, { seed: 1 });
});

test("JSON replaces half a surrogate pair, in a key too, and nothing that only looks like one", () => {
  const text = fc.string({ unit: fc.constantFrom("\ud83d", "\ude00", "\\", "ud83d", "a", "\n") });
  const property = fc.property(text, (each) => {
    const decoded = JSON_TEXT.decode(Buffer.from(JSON_TEXT.encode({ [each]: each })));
    expect(decoded).toEqual({ [each.toWellFormed()]: each.toWellFormed() });
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
