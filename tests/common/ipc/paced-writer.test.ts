import { expect, test } from "bun:test";
import { randomBytes } from "node:crypto";
import { Writable } from "node:stream";
import { pacedWriter } from "../../../src/common/ipc/paced-writer.ts";
import { MiB } from "../../../src/common/support/units.ts";

test("messages keep their order, and the pipe never holds more than a slice of a long one", async () => {
  const written: Buffer[] = [];
  let mostHeld = 0;
  const pipe = new Writable({
    write(bytes, _encoding, done) {
      mostHeld = Math.max(mostHeld, pipe.writableLength);
      written.push(bytes);
      setImmediate(done);
    },
  });
  const messages = [5, 8 * MiB + 1, 7, 2 * MiB, 3].map((length) => randomBytes(length));
  messages.forEach(pacedWriter(pipe));
  while (pipe.writableLength > 0) await new Promise(setImmediate);
  expect(Buffer.concat(written).equals(Buffer.concat(messages))).toBe(true);
  expect(mostHeld).toBeLessThan(2 * MiB);
});
