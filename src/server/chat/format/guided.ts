import { isObject, type JsonObject, orderedObject } from "../../../common/support/json.ts";
import { SchemaSet } from "../schema/enforceable.ts";
import { partsOf, propertiesOf } from "../schema/references.ts";
import { guidedPattern } from "./regex.ts";
import { namesIn, type Schema } from "./standard.ts";
import { commonTypes, isBeyondGuidance, stepOf, valueKeywords } from "./values.ts";

const OPTIONS = {
  // llguidance then leaves to the validator what it cannot hold, such as most uses of `minProperties`.
  lenient: true,
  // Blank space is bounded, since a model that is kept from the token that it wants would otherwise pad for ever.
  whitespace_pattern: String.raw` |\n{1,2}[ \t]{0,40}`,
  json_allow_general_unicode_escapes: true,
};

/** llguidance reads only so deep a JSON text, so a schema below this depth becomes a definition. */
const DEEPEST = 20;
/** Several `anyOf` of one value multiply. Once they give this many cases, the others are left to the validator. */
const MOST_CASES = 64;
/** llguidance recurses over an object's properties, and its work grows with their square. */
const MOST_PROPERTIES = 1000;

/**
 * A standard schema as llguidance should follow it, or undefined if llama.cpp's grammar holds it better. All that
 * `allOf`, `$ref` and a choice say of one value is merged, so that an object can be closed to the properties that they
 * list: a model should not invent others.
 */
export function guidedSchema(standard: JsonObject): JsonObject | undefined {
  return new Merger(standard).schema();
}

interface Definition {
  name?: string;
  parts: JsonObject[];
  cases: number;
  merged?: Schema;
}

class Merger {
  private readonly set = new SchemaSet();
  private readonly ids = new Map<unknown, number>();
  private readonly known = new Map<string, Definition>();
  private readonly named: Definition[] = [];
  /** The list of each `anyOf` and `oneOf` that an alternative belongs to. */
  private readonly choiceOf = new Map<unknown, unknown[]>();
  /** Merged objects that have both names and a pattern of names. */
  private readonly mixed: JsonObject[] = [];
  private depth = 0;
  private isRecursive = false;
  private isBeyondGuidance = false;

  constructor(private readonly root: JsonObject) {}

  schema(): JsonObject | undefined {
    const top = this.visit([this.root]);
    const $defs: JsonObject = {};
    for (const each of this.named) $defs[`${each.name}`] = each.merged ?? this.merge(each);
    if (this.isRecursive) this.mixed.forEach(dropPattern);
    return this.isBeyondGuidance ? undefined : { allOf: [top], $defs, "x-guidance": OPTIONS };
  }

  /** The schema of a value that must fit all of `given`. It is written out once, and referred to after that. */
  private visit(given: unknown[], cases = 1): Schema {
    if (given.includes(false)) return false;
    const parts = partsOf(this.root, { allOf: given }).slice(1);
    this.set.count(parts.length / 10);
    const constraining = parts.filter((part) => Object.keys(part).some((key) => key !== "$ref" && key !== "allOf"));
    const ids = [...constraining, ...this.openChoices(parts)].map((each) => this.ids.getOrInsert(each, this.ids.size));
    const key = ids.sort((a, b) => a - b).join();
    const isNew = !this.known.has(key);
    const definition = this.known.getOrInsert(key, { parts, cases });
    if (isNew && this.depth < DEEPEST) return this.merge(definition);
    if (definition.merged !== undefined && isSimple(definition.merged)) return definition.merged;
    this.isRecursive ||= definition.merged === undefined;
    definition.name ??= `d${this.named.push(definition)}`;
    return { $ref: `#/$defs/${definition.name}` };
  }

  private merge(definition: Definition): Schema {
    const { parts, cases } = definition;
    const [choice] = cases < MOST_CASES ? this.openChoices(parts) : [];
    this.depth++;
    for (const each of choice ?? []) this.choiceOf.set(each, choice ?? []);
    const anyOf = choice?.map((each) => this.visit([...parts, each], cases * choice.length)).filter(Boolean);
    definition.merged = anyOf ? anyOf.length > 0 && { anyOf } : this.withoutChoice(parts);
    this.depth--;
    return definition.merged;
  }

  /** The lists of `anyOf` and `oneOf` of which no alternative is among `parts` yet. */
  private openChoices(parts: JsonObject[]): unknown[][] {
    const made = new Set(parts.map((part) => this.choiceOf.get(part)));
    return parts.flatMap(({ anyOf, oneOf }) => [anyOf, oneOf].filter(Array.isArray)).filter((each) => !made.has(each));
  }

  private withoutChoice(parts: JsonObject[]): Schema {
    const type = commonTypes(parts);
    if (type?.length === 0) return false;
    this.isBeyondGuidance ||= parts.some(isBeyondGuidance);
    const step = stepOf(parts);
    this.set.count((step?.remainders ?? 0) / 10);
    const allOf = [...parts.flatMap(valueKeywords), ...(step ? [step.schema] : [])].map((each) => ({ type, ...each }));
    this.set.count(JSON.stringify(allOf).length / 1000);
    if (parts.some((part) => part.enum !== undefined || part.const !== undefined)) return { allOf };
    const members = type?.includes("object") ? this.members(parts) : {};
    if (!members && type?.length === 1) return false;
    const items = type?.includes("array") ? this.items(parts) : {};
    const merged: JsonObject = { type, ...members, ...items, allOf: allOf.length > 0 ? allOf : undefined };
    if (merged.patternProperties && propertiesOf(merged).length > 0) this.mixed.push(merged);
    return merged;
  }

  /** False if a required property can have no value. */
  private members(parts: JsonObject[]): Schema {
    const keys = partsOf(this.root, { allOf: parts.map((part) => part.propertyNames) });
    const listed = [...parts.flatMap(propertiesOf).map(([name]) => name), ...keys.flatMap((key) => namesIn(key.enum))];
    const required = [...new Set(parts.flatMap((part) => namesIn(part.required)))];
    const names = [...new Set([...listed, ...required])];
    this.set.count((names.length * parts.length) / 10);
    this.isBeyondGuidance ||= names.length > MOST_PROPERTIES;
    const properties = orderedObject(
      names.map((name) => [name, this.visit(parts.map((part) => memberOf(part, name)))]),
    );
    if (required.some((name) => properties[name] === false)) return false;

    const others = parts.flatMap((part) => part.additionalProperties ?? part.unevaluatedProperties ?? []);
    const [keyPattern] = keys.flatMap((key) => namesIn(key.pattern));
    const patterns = parts.flatMap((part) => Object.entries(Object(part.patternProperties)));
    if (keyPattern && patterns.length === 0) patterns.push([keyPattern, { allOf: others.filter(Boolean) }]);
    const isListed = patterns.length > 0 || listed.length > 0 || parts.some((part) => part.properties);
    const isEnough = patterns.length > 0 || parts.every((part) => !(Number(part.minProperties) > names.length));
    const isClosed = keys.some((key) => key.enum || key.pattern) || (others.length === 0 && isListed && isEnough);
    return {
      properties,
      required,
      patternProperties: patterns.length > 0 ? this.byPattern(patterns) : undefined,
      additionalProperties: !isClosed && this.visit(others),
    };
  }

  /** llguidance refuses patterns that overlap, so they become one. */
  private byPattern(patterns: [string, unknown][]): JsonObject {
    const pattern = guidedPattern(patterns.map(([each]) => each).join("|")) ?? "";
    const anyOf = patterns.map(([, each]) => each);
    return { [pattern]: this.visit(anyOf.length > 1 ? [{ anyOf }] : anyOf) };
  }

  /** A tuple has all its items and no more, unless the schema says otherwise. */
  private items(parts: JsonObject[]): JsonObject {
    const prefixOf = (part: JsonObject): unknown[] => (Array.isArray(part.prefixItems) ? part.prefixItems : []);
    const length = Math.max(0, ...parts.map((part) => prefixOf(part).length));
    const itemAt = (index: number) => this.visit(parts.map((part) => prefixOf(part)[index] ?? part.items));
    if (length === 0) return { items: itemAt(0) };
    const has = (keyword: string) => parts.some((part) => part[keyword] !== undefined);
    const goesOn = has("items") || parts.some((part) => Number(part.minItems) > length);
    return {
      prefixItems: Array.from({ length }, (_, index) => itemAt(index)),
      items: goesOn && itemAt(length),
      minItems: has("minItems") || has("maxItems") ? undefined : length,
    };
  }
}

/** Whether a schema gives at most a type. llguidance can combine that with a recursive schema, but not a `$ref` to it. */
function isSimple(schema: Schema): boolean {
  return Object.entries(schema).every(([keyword, value]) => keyword === "type" || value === undefined);
}

/**
 * llguidance combines a listed property's schema with that of a pattern which matches its name, and refuses to if one is
 * recursive. So any other name is allowed in the pattern's place, and the validator checks it.
 */
function dropPattern(object: JsonObject): void {
  const [value] = Object.values(Object(object.patternProperties));
  if (JSON.stringify(value) === "{}") return;
  object.additionalProperties ||= value;
  object.patternProperties = undefined;
}

/** Patterns of names are left to llguidance, since running a client's pattern here could hold up other requests. */
function memberOf({ properties, patternProperties, additionalProperties }: JsonObject, name: string): unknown {
  if (isObject(properties) && Object.hasOwn(properties, name)) return properties[name];
  return patternProperties ? undefined : additionalProperties;
}
