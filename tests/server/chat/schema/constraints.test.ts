import { expect, test } from "bun:test";
import { constraintsOf } from "../../../../src/server/chat/schema/constraints.ts";
import type { JsonObject } from "../../../../src/server/chat/types.ts";

const withField = (field: JsonObject) => ({ type: "object", properties: { field }, required: ["field"] });
const LOOKAHEAD = withField({ type: "string", pattern: "^(?!a).*$" });

test("a pattern in a tool that cannot be enforced is a warning", () => {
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
])("%j in a tool warns of %j, and in a format of nothing", (field, keywords) => {
  const schema = withField(field);
  const { warnings } = constraintsOf({ kind: "json", schema }, [{ name: "act", parameters: schema }]);
  expect(warnings).toEqual(keywords.map((keyword) => `#/properties/field/${keyword} of the tool act is not enforced`));
});

test("JSON without a schema is any object", () => {
  expect(constraintsOf({ kind: "json" }).standard).toMatchObject({ type: ["object"] });
});

test("without llguidance, llama.cpp gets the schema", () => {
  const { guided, schema } = constraintsOf({ kind: "json", schema: withField({ enum: ["a"] }) }, [], false);
  expect({ guided, schema }).toMatchObject({ guided: undefined, schema: withField({ enum: ["a"] }) });
});

test.each<[JsonObject, string]>([
  [{ type: "text" }, "type"],
  [{ enum: [] }, "enum"],
  [{ $ref: "#/$defs/absent" }, "$ref"],
  [{ minLength: -1 }, "minLength"],
  [{ multipleOf: 0 }, "multipleOf"],
  [{ pattern: "(a" }, "pattern"],
])("%j in a format is refused by its path", (field, keyword) => {
  expect(() => constraintsOf({ kind: "json", schema: withField(field) })).toThrow(`#/properties/field/${keyword} of`);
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
  const schema = { $defs, properties: many(() => ({ allOf: [{ $ref: "#/$defs/base" }], minProperties: 1 })) };
  const long = { ...schema, $defs: { base: { const: "a".repeat(200_000) } } };
  for (const each of [schema, long]) {
    expect(() => constraintsOf({ kind: "json", schema: each })).toThrow("over 50000 nested schemas");
    expect(() => constraintsOf(undefined, [{ name: "act", parameters: each }])).toThrow("over 50000 nested schemas");
  }
});
