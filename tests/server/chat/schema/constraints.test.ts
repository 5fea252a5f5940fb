import { expect, test } from "bun:test";
import { constraintsOf } from "../../../../src/server/chat/schema/constraints.ts";
import type { JsonObject } from "../../../../src/server/chat/types.ts";

const withField = (field: JsonObject) => ({ type: "object", properties: { field }, required: ["field"] });
const LOOKAHEAD = withField({ type: "string", pattern: "^(?!a).*$" });

test("a pattern of the reply's format that cannot be enforced is refused by its path", () => {
  expect(() => constraintsOf({ kind: "json", schema: LOOKAHEAD })).toThrow("#/properties/field/pattern");
});

test("the same pattern in a tool is a warning", () => {
  const { warnings } = constraintsOf(undefined, [{ name: "find", parameters: LOOKAHEAD }]);
  expect(warnings).toEqual(["#/properties/field/pattern of the tool find is not enforced"]);
});

test.each<[JsonObject, string[]]>([
  [{ type: "number", minimum: 0 }, ["minimum"]],
  [{ type: "integer", minimum: 0, multipleOf: 2 }, ["multipleOf"]],
  [{ type: "integer", minimum: 0, maximum: 2 ** 64 }, ["maximum"]],
  [{ type: "string", minLength: 2000, maxLength: 2001 }, ["maxLength"]],
  [{ type: "array", minItems: 2001, maxItems: 1e12 }, ["minItems", "maxItems"]],
  [{ type: "string", pattern: "^a{0,2001}$" }, ["pattern"]],
  [{ properties: { a: {}, b: {} }, anyOf: [{ required: ["a"] }, { required: ["b"] }] }, ["anyOf"]],
  [{ allOf: [{ type: "string" }, { type: "integer" }] }, ["allOf"]],
  [{ type: "string", format: "email" }, ["format"]],
  [{ type: "string", format: "date" }, []],
  [{ type: "array", uniqueItems: true, minItems: 1 }, ["uniqueItems"]],
  [{ type: "object", properties: { not: { type: "string" } }, required: ["not"] }, []],
])("%j warns of %j", (field, keywords) => {
  const { warnings } = constraintsOf({ kind: "json", schema: withField(field) });
  expect(warnings).toEqual(keywords.map((keyword) => `#/properties/field/${keyword} of the schema is not enforced`));
});

test("JSON without a schema is any object", () => {
  expect(constraintsOf({ kind: "json" }).schema).toEqual({ type: "object" });
});

test("a repetition too long for a grammar is reported", () => {
  const { warnings } = constraintsOf({ kind: "grammar", gbnf: 'root ::= "{0,9999}" [a]{0,2000} [b]{1, 2001}' });
  expect(warnings).toEqual(["the maximum of {1, 2001} in the grammar is not enforced"]);
});

test("definitions of one name in two tools stay apart", () => {
  const tool = (type: string) => ({
    name: type,
    parameters: { ...withField({ $ref: "#/$defs/a~1b%20c" }), $defs: { "a/b c": { type } } },
  });
  const definitions = constraintsOf(undefined, [tool("string"), tool("null")]).tools.map(
    (each) => each.parameters.$defs,
  );
  expect(definitions).toMatchObject([{ d0: { type: "string" } }, { d1: { type: "null" } }]);
});

test("allOf that multiplies a schema is refused", () => {
  const many = (each: () => unknown) => Object.fromEntries(Array.from({ length: 500 }, (_, at) => [`p${at}`, each()]));
  const $defs = { base: { properties: many(() => ({})) } };
  const schema = { $defs, properties: many(() => ({ allOf: [{ $ref: "#/$defs/base" }] })) };
  expect(() => constraintsOf({ kind: "json", schema })).toThrow("over 50000 nested schemas");
  const long = { ...schema, $defs: { base: { const: "a".repeat(100_000) } } };
  expect(() => constraintsOf({ kind: "json", schema: long })).toThrow("over 50000 nested schemas");
});
