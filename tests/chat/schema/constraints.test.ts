import { expect, test } from "bun:test";
import { constraintsOf } from "../../../src/chat/schema/constraints.ts";
import type { JsonObject } from "../../../src/chat/types.ts";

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
