import { expect, test } from "bun:test";
import fc from "fast-check";
import { JsonReader, parseExactly } from "../../../src/common/support/json-reader.ts";

function inPieces(text: string, size: number): unknown {
  const reader = new JsonReader(new Set());
  for (let at = 0; at < text.length; at += size) reader.push(text.slice(at, at + size));
  return reader.end();
}

function outcome(parse: () => unknown): string {
  try {
    return JSON.stringify(parse());
  } catch (error) {
    return error.name;
  }
}

test("any text, cut anywhere, is read or refused as JSON.parse does", () => {
  const lexemes = [...'{}[]",: \n\\a1-.é', "\\u00e9", "\\\\", '\\"', "true", "null", "0", "e", '"__proto__"'];
  const noise = fc.string({ unit: fc.constantFrom(...lexemes), maxLength: 3 });
  const damaged = fc
    .tuple(fc.json({ stringUnit: fc.constantFrom(...lexemes, "\x01", "\ud800") }), fc.nat(), noise, fc.nat(1))
    .map(([json, at, added, lost]) => json.slice(0, at % json.length) + added + json.slice((at % json.length) + lost));
  const property = fc.property(damaged, fc.integer({ min: 1, max: 9 }), (text, size) => {
    expect(outcome(() => inPieces(text, size))).toBe(outcome(() => JSON.parse(text)));
  });
  fc.assert(property, { seed: 16, numRuns: 2000 });
});

test("numbers and the order of keys are kept", () => {
  const text = '{"id":[1234567890123456789,1.50,-0,1e999],"10":{"b":1,"1":2},"2":null,"__proto__":1}';
  expect(JSON.stringify(parseExactly(text))).toBe(text);
});
