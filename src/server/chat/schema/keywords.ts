// This file handles the JSON Schema keywords whose values are not schemas themselves.
import { isObject, type JsonObject, numberText } from "../../../common/support/json.ts";
import { MAX_REPETITIONS } from "./grammars.ts";

/** Records a keyword that the grammar will not enforce. */
export type Report = (keyword: string) => void;

const IGNORED = [
  ...["not", "if", "dependencies", "dependentRequired", "dependentSchemas", "multipleOf", "uniqueItems", "contains"],
  ...["patternProperties", "propertyNames", "minProperties", "maxProperties"],
];
const BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"];
const ENFORCED_FORMATS = /^(date|time|date-time|uuid[1-5]?)$/;
const TYPES = ["string", "number", "integer", "boolean", "null", "object", "array"];
/** Schemas that were generated from Python code sometimes use Python's names for types. */
const PYTHON_TYPES = new Map(
  Object.entries({ str: "string", float: "number", int: "integer", bool: "boolean", dict: "object", list: "array" }),
);
/** llama.cpp's converter keeps bounds in 64 bits, and takes the largest value to mean no bound. */
const LARGEST_BOUND = 2n ** 63n - 2n;

/** The types that a schema allows, as JSON Schema spells them. An empty list means any type. */
export function typesOf({ type, nullable }: JsonObject): string[] {
  const names = [type ?? []]
    .flat()
    .map((name) => (typeof name === "string" ? name.toLowerCase() : JSON.stringify(name)));
  const types = names.map((name) => PYTHON_TYPES.get(name) ?? name);
  if (types.length === 0 || !types.every((name) => TYPES.includes(name))) return [];
  return [...new Set(nullable === true ? [...types, "null"] : types)];
}

/** The keywords of a node that llama.cpp's converter enforces, in the form that it needs. The others are reported. */
export function enforceableKeywords(node: JsonObject, report: Report): JsonObject {
  const types = typesOf(node);
  if (isSet(node.type) && types.length === 0) report("type");
  for (const keyword of ignoredKeywords(node, types)) report(keyword);
  const values = Array.isArray(node.enum) && node.enum.length > 0 ? node.enum : undefined;
  if (isSet(node.enum) && !values) report("enum");
  const schema = {
    // The converter would spell an enum out once for each type.
    type: types.length > 1 ? (values ? undefined : types) : types[0],
    enum: values && node.nullable === true ? [...values, null] : values,
    const: node.const,
    format: typeof node.format === "string" ? node.format : undefined,
    required: node.required,
  };
  const bounds = isWhole(types) ? integerBounds(node, report) : undefined;
  return Object.assign(schema, bounds, counts(node, "Length", report), counts(node, "Items", report));
}

/** Some generators write `null` for each keyword that they leave unset. */
export function isSet(value: unknown): boolean {
  return value !== undefined && value !== null;
}

function isWhole(types: string[]): boolean {
  return types.includes("integer") && !types.includes("number");
}

function ignoredKeywords(node: JsonObject, types: string[]): string[] {
  const has = (keyword: string) => isSet(node[keyword]) && node[keyword] !== false;
  const ignored = isWhole(types) ? [...IGNORED] : [...IGNORED, ...BOUNDS];
  if (has("pattern")) ignored.push("minLength", "maxLength");
  else if (types.includes("string") && !(typeof node.format === "string" && ENFORCED_FORMATS.test(node.format))) {
    ignored.push("format");
  }
  const listed = isObject(node.properties) ? node.properties : {};
  const isListed = (name: unknown) => typeof name === "string" && Object.hasOwn(listed, name);
  if (Array.isArray(node.required) && !node.required.every(isListed)) ignored.push("required");
  return ignored.filter(has);
}

function counts(schema: JsonObject, of: "Length" | "Items", report: Report): JsonObject | undefined {
  if (!isSet(schema[`min${of}`] ?? schema[`max${of}`])) return undefined;
  const [least, most] = [`min${of}`, `max${of}`].map((keyword) => {
    const count = Number(numberText(schema[keyword]));
    if (Number.isInteger(count) && count >= 0 && count <= MAX_REPETITIONS) return count;
    if (isSet(schema[keyword])) report(keyword);
    return undefined;
  });
  const contradicts = least !== undefined && most !== undefined && least > most;
  if (contradicts) report(`max${of}`);
  return { [`min${of}`]: least, [`max${of}`]: contradicts ? undefined : most };
}

function integerBounds(schema: JsonObject, report: Report): JsonObject {
  const least = tightest(schema, "minimum", "exclusiveMinimum", 1n, report);
  const most = tightest(schema, "maximum", "exclusiveMaximum", -1n, report);
  if (least !== undefined && most !== undefined && least > most) {
    report("maximum");
    return {};
  }
  // Given only one bound, the converter is right only if that bound is small: with a minimum of 105 it accepts 15. So a
  // larger bound gets the widest possible one on its other side.
  const lone = least === undefined ? most : most === undefined ? least : -1n;
  const isSmall = lone === undefined || (lone >= 0n && lone < 100n);
  const [minimum, maximum] = isSmall ? [least, most] : [least ?? -LARGEST_BOUND, most ?? LARGEST_BOUND];
  const spelt = (bound?: bigint) => (bound === undefined ? undefined : JSON.rawJSON(`${bound}`));
  return { minimum: spelt(minimum), maximum: spelt(maximum) };
}

/** The tightest integer bound that a pair of keywords sets. `inwards` is 1 for a minimum and -1 for a maximum. */
function tightest(schema: JsonObject, inclusive: string, exclusive: string, inwards: bigint, report: Report) {
  const bounds = [inclusive, exclusive].flatMap((keyword) => {
    if (!isSet(schema[keyword]) || typeof schema[keyword] === "boolean") return [];
    const text = numberText(schema[keyword]);
    const value = Number(text);
    if (text !== undefined && Number.isFinite(value)) {
      const rounded = /^-?\d+$/.test(text) ? BigInt(text) : BigInt(inwards > 0 ? Math.ceil(value) : Math.floor(value));
      // Draft 4 has `exclusiveMinimum: true` beside `minimum`.
      const excluded = Number.isInteger(value) && (keyword === exclusive || schema[exclusive] === true);
      const bound = excluded ? rounded + inwards : rounded;
      if (bound >= -LARGEST_BOUND && bound <= LARGEST_BOUND) return [bound];
    }
    report(keyword);
    return [];
  });
  return bounds.sort((a, b) => Number((b - a) * inwards))[0];
}
