import type { JsonObject } from "../types.ts";
import { PatternRewriter, UnsupportedPattern } from "./pattern.ts";

/** A constraint that the grammar will not hold. */
export interface Unenforced {
  /** A JSON pointer, ending in the keyword. */
  path: string;
  /** Set for a pattern. */
  reason?: string;
}

const IGNORED = [
  ...["not", "if", "dependencies", "dependentRequired", "dependentSchemas", "multipleOf", "uniqueItems", "contains"],
  ...["patternProperties", "propertyNames", "minProperties", "maxProperties"],
];
const BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
const ENFORCED_FORMATS = /^(date|time|date-time|uuid[1-5]?)$/;
const SCHEMA_MAPS = ["properties", "$defs", "definitions"];
const SCHEMA_LISTS = ["anyOf", "oneOf", "allOf", "prefixItems", "items"];
const ROOT = "engine-root";

/** The form of a schema that llama.cpp's converter enforces best, and what it still will not enforce. */
export function enforceable(
  original: JsonObject,
  patterns = new PatternRewriter(),
): { schema: JsonObject; unenforced: Unenforced[] } {
  const unenforced: Unenforced[] = [];
  let refersToRoot = false;

  function visit(node: unknown, path: string): unknown {
    if (node === true) return {};
    if (!isObject(node)) return node;
    const schema = { ...node };
    unenforced.push(...ignoredKeywords(node).map((keyword) => ({ path: `${path}/${keyword}` })));
    if (node.$ref === "#") {
      refersToRoot = true;
      schema.$ref = `#/$defs/${ROOT}`;
    }
    if (typeof node.pattern === "string") schema.pattern = rewritten(node.pattern, `${path}/pattern`);
    for (const key of SCHEMA_MAPS) {
      const map = node[key];
      if (!isObject(map)) continue;
      const allowed = Object.entries(map).filter(([, child]) => child !== false);
      schema[key] = Object.fromEntries(allowed.map(([name, child]) => [name, visit(child, `${path}/${key}/${name}`)]));
    }
    for (const key of [...SCHEMA_LISTS, "additionalProperties"]) {
      const child = node[key];
      if (Array.isArray(child)) schema[key] = child.map((each, index) => visit(each, `${path}/${key}/${index}`));
      else if (isObject(child)) schema[key] = visit(child, `${path}/${key}`);
    }
    if (typeof node.items === "boolean") schema.items = node.prefixItems ? undefined : {};
    return schema;
  }

  function rewritten(pattern: string, path: string): string | undefined {
    try {
      return patterns.rewrite(pattern);
    } catch (error) {
      if (!(error instanceof UnsupportedPattern)) throw error;
      unenforced.push({ path, reason: error.message });
      return undefined;
    }
  }

  const visited = visit(original, "#");
  const schema = isObject(visited) ? visited : original;
  if (!refersToRoot) return { schema, unenforced };
  // The converter follows only references that have a path.
  return { schema: { ...schema, $defs: { ...Object(schema.$defs), [ROOT]: schema } }, unenforced };
}

function ignoredKeywords(node: JsonObject): string[] {
  const has = (keyword: string) => node[keyword] !== undefined && node[keyword] !== false;
  const types = [node.type].flat();
  const ignored = [...IGNORED];
  if (!types.includes("integer") || types.includes("number")) ignored.push(...BOUNDS);
  if (has("pattern")) ignored.push("minLength", "maxLength");
  else if (types.includes("string") && !ENFORCED_FORMATS.test(`${node.format}`)) ignored.push("format");
  // The converter takes one of these and reads nothing beside it.
  if (["$ref", "anyOf", "oneOf"].some(has)) ignored.push("properties", "required", "allOf");
  else if (has("properties") || (Array.isArray(node.allOf) && node.allOf.length > 1 && types.includes("string"))) {
    ignored.push("allOf");
  }
  const listed = isObject(node.properties) ? node.properties : {};
  if (Array.isArray(node.required) && node.required.some((name) => !(name in listed))) ignored.push("required");
  return [...new Set(ignored)].filter(has);
}

function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
