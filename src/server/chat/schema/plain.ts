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
  const stillRefers = JSON.stringify({ ...visited, $defs: undefined, definitions: undefined }).includes('"$ref"');
  const { $defs, definitions }: JsonObject = stillRefers ? root : {};
  const top: JsonObject = { ...visited, ...withoutAlternatives({}, visited), $defs, definitions };
  return { ...tool, parameters: top.properties ? { ...top, type: "object" } : top };
}

/**
 * A tool whose values each have one type, a description, and `items` or `properties` down to `depth`. Their other
 * keywords move into their descriptions, and those of the top into the tool's.
 */
export function plainTool(tool: Tool, depth: number): Tool {
  const own = tool.parameters.description === tool.description ? undefined : tool.parameters.description;
  const { description, ...parameters } = plain({ ...tool.parameters, type: "object", description: own }, depth);
  return { ...tool, description: joined(tool.description, description, "\n"), parameters };
}

/** A tool with other `parameters`, and its own schema in its description. */
export function describedTool(tool: Tool, parameters: JsonObject): Tool {
  const schema = `Its arguments follow this schema: ${JSON.stringify(tool.parameters)}`;
  return { name: tool.name, description: joined(tool.description, schema, "\n"), parameters };
}

/** The names and the types of a tool's parameters, and nothing else. */
export function outlineOf(tool: Tool): JsonObject {
  const top = plainTool(tool, 1).parameters;
  const members = propertiesOf(top).map(([name, child]): [string, unknown] => [
    name,
    { ...Object(child), description: "" },
  ]);
  return { ...top, properties: orderedObject(members) };
}

/** Whether the title of a property says more than its name. Pydantic gives each field its own name as a title. */
export function addsTitle({ title }: JsonObject, name?: string): boolean {
  const letters = (text: string) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");
  return typeof title === "string" && name !== undefined && !letters(name).startsWith(letters(title));
}

function plain(node: unknown, depth: number, name?: string): JsonObject {
  const schema = withoutNullAlternative(isObject(node) ? node : {});
  const { type: _, description, $schema, ...rest } = schema;
  const types = typesOf(schema);
  const type = types.find((each) => each !== "null") ?? (rest.properties ? "object" : rest.items ? "array" : "any");
  if (types.length > 1 || types[0] === "null") rest.type = types;
  if (!addsTitle(schema, name)) rest.title = undefined;
  const kept: JsonObject = {};
  if (type === "array") kept.items = plain(depth > 0 ? rest.items : {}, depth - 1);
  if (type === "array" && depth > 0 && !Array.isArray(rest.items)) rest.items = undefined;
  if (type === "object") {
    const members = depth > 0 ? propertiesOf(schema).filter(([, child]) => child !== false) : [];
    kept.properties = orderedObject(members.map(([name, child]) => [name, plain(child, depth - 1, name)]));
    kept.required = depth > 0 && Array.isArray(rest.required) ? rest.required : [];
    if (depth > 0) rest.properties = rest.required = undefined;
    if (rest.additionalProperties === false) rest.additionalProperties = undefined;
  }
  // Most templates have a form of their own for a list of strings, which their models know best.
  if (
    type === "string" &&
    depth > 0 &&
    Array.isArray(rest.enum) &&
    rest.enum.every((each) => typeof each === "string")
  ) {
    [kept.enum, rest.enum] = [rest.enum, undefined];
  }
  const left = JSON.stringify(rest);
  return { type, description: joined(description, left === "{}" ? "" : left, " "), ...kept };
}

/** Turns Pydantic's `anyOf: [X, null]` into X with a list of types. */
function withoutNullAlternative(schema: JsonObject): JsonObject {
  const { anyOf, ...rest } = schema;
  if (!Array.isArray(anyOf) || anyOf.length !== 2) return schema;
  const [only, another] = anyOf.filter((each) => !Bun.deepEquals(each, { type: "null" }));
  if (another !== undefined || !isObject(only) || typesOf(only).length === 0) return schema;
  const description = joined(rest.description, only.description, " ");
  return { ...only, ...rest, description, type: [...typesOf(only), "null"] };
}

function joined(first: unknown, second: unknown, separator: string): string {
  return [first, second].filter((text) => typeof text === "string" && text !== "").join(separator);
}
