import { expect, test } from "bun:test";
import { headerFor, stateIn } from "../../../src/worker/cache/block-file.ts";
import { divide } from "../../../src/worker/cache/blocks.ts";

/** A file of version 1, as users have them on disk: the magic, the version, the checksum, the state. */
const STORED = Buffer.from(["454e47494e454b56", "01000000", "7517d4d263b187ad", "0102030405"].join(""), "hex");
const NAME = "128-1abb49eec50723c018c1197161b8cc46";

test("a stored file of version 1 is read, and written the same today", () => {
  const state = Uint8Array.of(1, 2, 3, 4, 5);
  expect(stateIn(NAME, STORED)).toEqual(state);
  expect(Buffer.concat([headerFor(NAME, state), state])).toEqual(STORED);
});

test("the same tokens still have the name that they were stored under", () => {
  const tokens = Array.from({ length: 128 }, (_, token) => token);
  const [{ end, key }] = divide({ tokens, spans: [] }, 128);
  expect(`${end}-${key}`).toBe(NAME);
});

test("a file with any byte changed, its version included, is a miss", () => {
  for (const [at, byte] of STORED.entries()) expect(stateIn(NAME, STORED.with(at, byte + 1))).toBeUndefined();
});

test("a file that is cut short or renamed is a miss", () => {
  for (const length of STORED.keys()) expect(stateIn(NAME, STORED.subarray(0, length))).toBeUndefined();
  expect(stateIn(NAME.replace("128", "256"), STORED)).toBeUndefined();
});
