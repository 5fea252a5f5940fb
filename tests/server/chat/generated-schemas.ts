import type { JsonObject } from "../../../src/common/support/json.ts";

const object = (properties: JsonObject, rest: JsonObject = {}) => ({ type: "object", properties, ...rest });
const TEXT = { type: "string" };

/** Parameters as Pydantic, Zod, schemars, OpenAPI and Gemini's SDK write them. Each has one named `KEEP`. */
export const GENERATED: Record<string, JsonObject> = {
  "true for a schema": object({ KEEP: true, gone: false, list: { type: "array", items: true } }),
  "an array with no items": object({ KEEP: { type: "array" } }, { required: ["KEEP"] }),
  "a list of types": object({
    KEEP: { type: ["string", "null"] },
    deep: { type: "array", items: { type: ["integer", "null"] } },
  }),
  "no type": object({ KEEP: {}, choice: { enum: [1, "a", null] }, fixed: { const: 2 } }),
  "an optional in Pydantic": object({ KEEP: { anyOf: [TEXT, { type: "null" }], default: null, title: "Keep" } }),
  "definitions that recur": object(
    { KEEP: { $ref: "#/$defs/Node" } },
    { $defs: { Node: object({ children: { type: "array", items: { $ref: "#/$defs/Node" } } }) } },
  ),
  "a nested model": object({ inner: { $ref: "#/$defs/Inner" } }, { $defs: { Inner: object({ KEEP: TEXT }) } }),
  "properties and others": object({ KEEP: TEXT }, { additionalProperties: { type: "integer" } }),
  "a reference at the top": { $ref: "#/definitions/Top", definitions: { Top: object({ KEEP: TEXT }) } },
  "alternatives at the top": { oneOf: [object({ KEEP: TEXT }), object({ other: TEXT })] },
  "allOf at the top": { allOf: [object({ KEEP: TEXT }), object({ other: TEXT })] },
  tuples: object({ KEEP: { type: "array", prefixItems: [TEXT], items: false }, old: { type: "array", items: [TEXT] } }),
  "open objects": object({ KEEP: { type: "object" }, map: { type: "object", additionalProperties: true } }),
  "Gemini's capitals": { type: "OBJECT", properties: { KEEP: { type: "STRING", nullable: true, format: "enum" } } },
  "nulls and PHP's empty object": object({
    KEEP: { type: "object", description: null, properties: [], required: null },
  }),
  "draft 3 and 4": object({ KEEP: { type: "integer", required: true, minimum: 0, exclusiveMinimum: true } }),
  "keywords for names": object({ KEEP: TEXT, type: TEXT, items: TEXT, properties: TEXT, description: TEXT }),
  faults: object({ KEEP: { $ref: "other.json" }, none: { enum: [] }, odd: { type: "file" }, open: { pattern: "(" } }),
};
