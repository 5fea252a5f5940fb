import { unescape as unescapeUri } from "node:querystring";
import { isObject, type JsonObject, orderedObject } from "../../../common/support/json.ts";

const ANNOTATION = /^(title|description|default|examples|deprecated|\$.*|definitions|x-.*)$/;

/** What a `$ref` names within `root`, if anything. */
export function referent(root: JsonObject, reference: unknown): unknown {
  if (typeof reference !== "string" || !/^#(\/|$)/.test(reference)) return undefined;
  let node: unknown = root;
  for (const step of reference.split("/").slice(1)) {
    const holder: JsonObject = Object(node);
    // Generators disagree on whether a name is escaped.
    const unescaped = unescapeUri(step).replaceAll("~1", "/").replaceAll("~0", "~");
    const key = [unescaped, step].find((each) => Object.hasOwn(holder, each));
    node = key === undefined ? undefined : holder[key];
  }
  return node;
}

/** `node`, and every schema that it includes through `allOf` and `$ref`. */
export function partsOf(root: JsonObject, node: JsonObject): JsonObject[] {
  const parts = new Set([node]);
  for (const { $ref, allOf } of parts) {
    for (const part of [referent(root, $ref), allOf].flat()) if (isObject(part)) parts.add(part);
  }
  return [...parts];
}

/** Merges `parts` into one schema. Where they disagree, the last one wins and `whole` is false. */
export function intersection(parts: JsonObject[]): { schema: JsonObject; whole: boolean } {
  let whole = true;
  const merged = (entries: [string, unknown][]) => {
    const all = orderedObject(entries);
    whole &&= entries.every(([key, value]) => Bun.deepEquals(all[key], value));
    return all;
  };
  const isPlain = ([key]: [string, unknown]) =>
    !ANNOTATION.test(key) && !/^(allOf|properties|required|enum)$/.test(key);
  const schema = { ...merged(parts.flatMap((part) => Object.entries(part).filter(isPlain))) };
  if (parts.some(({ properties }) => isObject(properties))) schema.properties = merged(parts.flatMap(propertiesOf));
  if (parts.some(({ required }) => required)) schema.required = parts.flatMap(requiredOf);
  const [values, ...others] = parts.flatMap((part) => (Array.isArray(part.enum) ? [part.enum] : []));
  const sets = others.map((list) => new Set(list.map((value) => JSON.stringify(value))));
  if (values) schema.enum = values.filter((value) => sets.every((set) => set.has(JSON.stringify(value))));
  return { schema, whole };
}

/** Replaces a schema's `oneOf` or `anyOf` with one object that has the properties of all the alternatives. */
export function withoutAlternatives(root: JsonObject, base: JsonObject): JsonObject {
  const given = [base.oneOf, base.anyOf].find(Array.isArray);
  if (!given) return base;
  const alternatives = given.filter(isObject).map((each) => intersection(partsOf(root, each)).schema);
  const byName = Map.groupBy(alternatives.flatMap(propertiesOf), ([name]) => name);
  const theirs = [...byName].map(([name, all]): [string, unknown] => {
    const anyOf = [...new Set(all.map(([, each]) => each))];
    return [name, anyOf.length > 1 ? { anyOf } : anyOf[0]];
  });
  const demands = Map.groupBy(alternatives.flatMap(requiredOf), (name) => name);
  const always = [...demands].flatMap(([name, all]) => (all.length === alternatives.length ? [name] : []));
  return {
    type: "object",
    properties: orderedObject([...theirs, ...propertiesOf(base)]),
    required: [...requiredOf(base), ...always],
  };
}

export function propertiesOf({ properties }: JsonObject): [string, unknown][] {
  return isObject(properties) ? Object.entries(properties) : [];
}

function requiredOf({ required }: JsonObject): unknown[] {
  return Array.isArray(required) ? required : [];
}
