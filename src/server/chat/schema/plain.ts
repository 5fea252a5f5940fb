import { isObject, type JsonObject, orderedObject } from "../../../common/support/json.ts";
import type { Tool } from "../types.ts";
import { typesOf } from "./keywords.ts";
import { intersection, partsOf, propertiesOf, withoutAlternatives } from "./references.ts";

/** A tool with no arguments, which every template takes. */
export function bareTool({ name, description }: Tool): Tool {
  return { name, description, parameters: { type: "object", properties: {}, required: [] } };
}

/**
 * References are expanded until they have added this many times the tool's size, since nested ones grow exponentially.
 */
const MAX_GROWTH = 8;

/** A tool with its references expanded, except recursive ones, and with all its properties at the top level. */
export function writtenOut(tool: Tool): Tool {
  const root = tool.parameters;
  let room = MAX_GROWTH * JSON.stringify(root).length;
  function visit(node: unknown, above: JsonObject[]): unknown {
    if (Array.isArray(node)) return node.map((each) => visit(each, above));
    if (!isObject(node)) return node;
    const parts = (node.$ref || node.allOf) && room > 0 ? partsOf(root, node) : [];
    if (parts.length > 0) room -= JSON.stringify(parts).length;
    const expands = parts.length > 1 && !parts.some((part) => above.includes(part));
    const description = parts.find((part) => part.description)?.description;
    const schema: JsonObject = expands
      ? { description, default: node.default, ...intersection(parts).schema }
      : { ...node };
    const inner = (child: unknown) => visit(child, [...above, node, ...parts]);
    for (const key of ["items", "prefixItems", "anyOf", "oneOf"]) if (schema[key]) schema[key] = inner(schema[key]);
    const members = propertiesOf(schema).map(([name, child]): [string, unknown] => [name, inner(child)]);
    return members.length > 0 ? { ...schema, properties: orderedObject(members) } : schema;
  }
  const visited: JsonObject = Object(visit(root, []));
  const { $defs, definitions } = JSON.stringify(visited).includes('"$ref"') ? root : visited;
  const top: JsonObject = { ...visited, ...withoutAlternatives({}, visited), $defs, definitions };
  return { ...tool, parameters: top.properties ? { ...top, type: "object" } : top };
}

/**
 * Ways to show tools to a template, each plainer than the last. Templates were written for schemas made by hand, and
 * throw on much of what generators write.
 */
export const TOOL_FORMS: ((tool: Tool) => Tool)[] = [
  (tool) => tool,
  (tool) => ({ ...tool, parameters: { ...plain({ ...tool.parameters, type: "object" }), description: undefined } }),
  (tool) => ({
    ...bareTool(tool),
    description:
      `${tool.description ?? ""}\nIts arguments follow this schema: ${JSON.stringify(tool.parameters)}`.trim(),
  }),
];

/**
 * Reduces a schema to one type, a description, and `items` or `properties`. Other keywords move into the description.
 */
function plain(node: unknown): JsonObject {
  const schema = isObject(node) ? node : {};
  const { type: _, description, properties, required, items, ...rest } = schema;
  const types = typesOf(schema);
  const type = types.find((each) => each !== "null") ?? (properties ? "object" : items ? "array" : undefined);
  if (types.length > 1 || types[0] === "null") rest.type = types;
  if (Array.isArray(items)) rest.items = items;
  const left = Object.keys(rest).length > 0 ? JSON.stringify(rest) : "";
  const members = propertiesOf(schema).filter(([, child]) => child !== false);
  return {
    type: type ?? "any",
    description: [typeof description === "string" ? description : "", left].filter(Boolean).join(" "),
    items: type === "array" ? plain(items) : undefined,
    properties: type === "object" ? orderedObject(members.map(([name, child]) => [name, plain(child)])) : undefined,
    required: type === "object" ? (Array.isArray(required) ? required : []) : undefined,
  };
}
