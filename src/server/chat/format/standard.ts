import { RequestError } from "../../../common/support/errors.ts";
import { isObject, type JsonObject, numberText, orderedObject } from "../../../common/support/json.ts";
import { SchemaSet } from "../schema/enforceable.ts";
import { isSet, typesOf } from "../schema/keywords.ts";
import { referent } from "../schema/references.ts";
import type { OutputFormat } from "../types.ts";
import { standardPattern } from "./regex.ts";

export type Schema = JsonObject | false;

const HOLDS_ONE = [
  ...["items", "contains", "unevaluatedItems", "additionalProperties", "unevaluatedProperties", "propertyNames"],
  ...["not", "if", "then", "else"],
];
const HOLDS_LIST = ["allOf", "anyOf", "oneOf", "prefixItems"];
const HOLDS_MAP = ["properties", "patternProperties", "dependentSchemas"];
const SAME_VALUE = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
const COUNTS = ["Length", "Items", "Properties", "Contains"].flatMap((of) => [`min${of}`, `max${of}`]);
const NUMBERS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"];

/**
 * A reply's schema as plain JSON Schema 2020-12, so that the grammar and the validator read it alike. Only keywords
 * that constrain are left, and each `$ref` names an entry of `$defs`. A fault is refused by its path.
 */
export function standardSchema(root: JsonObject): JsonObject {
  return new Standardizer(root).schema();
}

/** The standard schema of a JSON format. One that gives none asks for any object. */
export function expectedOf(format: OutputFormat | undefined): JsonObject | undefined {
  if (format?.kind !== "json") return undefined;
  return standardSchema(format.schema && Object.keys(format.schema).length > 0 ? format.schema : { type: "object" });
}

class Standardizer {
  private readonly set = new SchemaSet();
  private readonly definitions = new Map<JsonObject, { name: string; path: string }>();
  private readonly byId = new Map<string, JsonObject>();
  /** Up to draft 7, the keywords beside a `$ref` do not count. */
  private readonly isOld: boolean;

  constructor(private readonly root: JsonObject) {
    this.isOld = typeof root.$schema === "string" && root.$schema.includes("draft-0");
  }

  schema(): JsonObject {
    const top = this.visit(this.root, "#");
    if (!top) throw fault("#", "no value fits it");
    const $defs: JsonObject = {};
    // Visiting a definition may add more, and the loop reaches those too.
    for (const [node, { name, path }] of this.definitions) $defs[name] = this.visit(node, path);
    const endless = endlessDefinition($defs);
    const culprit = this.definitions.values().find(({ name }) => name === endless);
    if (culprit) throw fault(culprit.path, "it is a recursion with no end");
    return { ...top, $defs };
  }

  private visit(given: unknown, path: string): Schema {
    this.set.count(1);
    if (!isObject(given)) return given === false ? false : {};
    const reference = isSet(given.$ref) ? this.reference(given, path) : {};
    if (!reference || (reference.$ref && this.isOld)) return reference;
    const node = modernized(given);
    const schema: JsonObject = { ...reference, ...plainKeywords(node, path) };
    for (const keyword of HOLDS_ONE) {
      if (isSet(node[keyword])) schema[keyword] = this.visit(node[keyword], `${path}/${keyword}`);
    }
    for (const keyword of HOLDS_LIST) {
      const list = node[keyword];
      if (!Array.isArray(list) || list.length === 0) continue;
      schema[keyword] = list.map((each, index) => this.visit(each, `${path}/${keyword}/${index}`));
    }
    for (const keyword of HOLDS_MAP) {
      const map = node[keyword];
      if (isObject(map)) schema[keyword] = this.members(map, `${path}/${keyword}`, keyword === "patternProperties");
    }
    return [schema.allOf].flat().includes(false) ? false : schema;
  }

  private members(map: JsonObject, path: string, byPattern: boolean): JsonObject {
    return orderedObject(
      Object.entries(map).map(([key, each]) => [
        byPattern ? patternAt(key, path) : key,
        this.visit(each, `${path}/${key}`),
      ]),
    );
  }

  private reference(node: JsonObject, path: string): Schema {
    const target = this.target(node.$ref);
    if (target === undefined) throw fault(`${path}/$ref`, "it names nothing within the schema");
    if (!isObject(target)) return target === false ? false : {};
    const define = () => ({ name: this.set.newName(), path: `${node.$ref}` });
    return { $ref: `#/$defs/${this.definitions.getOrInsertComputed(target, define).name}` };
  }

  /** What a `$ref` names, by a pointer, by an `$id` or an `$anchor`, or by a pointer that follows an `$id`. */
  private target(reference: unknown): unknown {
    const pointed = referent(this.root, reference);
    if (pointed !== undefined || typeof reference !== "string") return pointed;
    if (this.byId.size === 0) this.findIds(this.root);
    const [id = "", pointer = ""] = reference.split("#");
    const base = this.byId.get(id);
    return this.byId.get(reference) ?? (base && referent(base, `#${pointer}`));
  }

  private findIds(value: unknown): void {
    if (!isObject(value) && !Array.isArray(value)) return;
    if (isObject(value)) {
      const ids = [value.$id, value.id, typeof value.$anchor === "string" && `#${value.$anchor}`];
      for (const id of ids) if (typeof id === "string") this.byId.getOrInsert(id.replace(/#$/, ""), value);
    }
    for (const each of Object.values(value)) this.findIds(each);
  }
}

/** The name of a definition that applies to a value by applying itself to that same value, or that leads to one. */
function endlessDefinition($defs: JsonObject): string | undefined {
  const applied = (node: unknown): string[] => {
    if (!isObject(node)) return [];
    const own = namesIn(node.$ref).map((reference) => reference.slice("#/$defs/".length));
    return [...own, ...SAME_VALUE.flatMap((keyword) => [node[keyword]].flat().flatMap(applied))];
  };
  const waiting = new Map(Object.entries($defs).map(([name, each]) => [name, new Set(applied(each))]));
  const edges = [...waiting].flatMap(([user, needs]) => [...needs].map((need) => ({ user, need })));
  const users = Map.groupBy(edges, ({ need }) => need);
  const finite = new Set(waiting.keys().filter((name) => waiting.get(name)?.size === 0));
  for (const name of finite) {
    for (const { user } of users.get(name) ?? []) {
      if (waiting.get(user)?.delete(name) && waiting.get(user)?.size === 0) finite.add(user);
    }
  }
  return waiting.keys().find((name) => !finite.has(name));
}

/** Turns the spellings of older drafts into today's. */
function modernized(given: JsonObject): JsonObject {
  const node = { ...given };
  if (Array.isArray(given.items)) Object.assign(node, { prefixItems: given.items, items: given.additionalItems });
  for (const [bound, exclusive] of Object.entries({ minimum: "exclusiveMinimum", maximum: "exclusiveMaximum" })) {
    if (typeof given[exclusive] === "boolean") node[exclusive] = given[exclusive] ? given[bound] : undefined;
  }
  if (isObject(given.dependencies)) {
    const all = Object.entries(given.dependencies);
    node.dependentRequired ??= Object.fromEntries(all.filter(([, each]) => Array.isArray(each)));
    node.dependentSchemas ??= Object.fromEntries(all.filter(([, each]) => !Array.isArray(each)));
  }
  return node;
}

/** The keywords whose values are no schemas. */
function plainKeywords(node: JsonObject, path: string): JsonObject {
  const schema: JsonObject = {};
  if (isSet(node.type) && node.type !== "any") {
    const types = typesOf(node);
    schema.type = types;
    if (types.length === 0) throw fault(`${path}/type`, "JSON Schema has no such type");
  }
  if (isSet(node.enum)) {
    if (!Array.isArray(node.enum) || node.enum.length === 0) throw fault(`${path}/enum`, "it lists no value");
    schema.enum = node.nullable === true ? [...node.enum, null] : node.enum;
  }
  for (const keyword of [...COUNTS, ...NUMBERS].filter((each) => isSet(node[each]))) {
    const value = Number(numberText(node[keyword]));
    const isCount = COUNTS.includes(keyword);
    if (
      isCount ? !Number.isInteger(value) || value < 0 : Number.isNaN(value) || (keyword === "multipleOf" && value <= 0)
    ) {
      throw fault(`${path}/${keyword}`, `it is no ${isCount ? "count" : "usable number"}`);
    }
    if (Number.isFinite(value)) schema[keyword] = isCount ? value : node[keyword];
  }
  if (node.const !== undefined) schema.const = node.const;
  if (node.uniqueItems === true) schema.uniqueItems = true;
  if (typeof node.pattern === "string") schema.pattern = patternAt(node.pattern, `${path}/pattern`);
  // `url` is in no draft. Pydantic puts the version in the name of `uuid`.
  if (typeof node.format === "string") schema.format = node.format.replace(/^url$/, "uri").replace(/^uuid\d$/, "uuid");
  if (Array.isArray(node.required)) schema.required = namesIn(node.required);
  if (isObject(node.dependentRequired)) {
    const lists = Object.entries(node.dependentRequired).map(([name, others]) => [name, namesIn(others)]);
    schema.dependentRequired = Object.fromEntries(lists);
  }
  return schema;
}

export function namesIn(list: unknown): string[] {
  return [list].flat().filter((each) => typeof each === "string");
}

function patternAt(pattern: string, path: string): string {
  const standard = standardPattern(pattern);
  if (standard === undefined) throw fault(path, "it is no valid regular expression");
  return standard;
}

function fault(path: string, reason: string): RequestError {
  return new RequestError("invalid", `${path} of the schema cannot be enforced, since ${reason}`, "response_format");
}
