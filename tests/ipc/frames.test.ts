import { expect, test } from "bun:test";
import fc from "fast-check";
import { frame, unframe } from "../../src/ipc/frames.ts";

test("messages come out as they went in, wherever the stream is cut", async () => {
  const sizes = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });
  const property = fc.asyncProperty(fc.array(fc.string({ unit: "grapheme" })), sizes, async (messages, cuts) => {
    const bytes = Buffer.concat(messages.map(frame));
    const chunks: Uint8Array[] = [];
    for (let at = 0; at < bytes.length; at += chunks[chunks.length - 1].length) {
      chunks.push(bytes.subarray(at, at + cuts[chunks.length % cuts.length]));
    }
    expect(await Array.fromAsync(unframe(chunks))).toEqual(messages);
  });
  await fc.assert(property, { seed: 1 });
});
