// What a standard schema says of a value itself, apart from its members and items, in the form that llguidance needs.
import { type JsonObject, mapLeaves, numberText } from "../../../common/support/json.ts";
import { guidedPattern } from "./regex.ts";
import { namesIn } from "./standard.ts";

/** A schema without a type allows a value of any other type too, but its author means the one that it describes. */
const IMPLIED_TYPES = {
  object: ["properties", "patternProperties", "additionalProperties", "propertyNames", "required", "minProperties"],
  array: ["items", "prefixItems", "minItems", "maxItems"],
  string: ["pattern", "minLength", "maxLength"],
  number: ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"],
};

const COPIED = ["enum", "const", "minLength", "minItems", "minProperties"];
const MAXIMA = ["maxLength", "maxItems", "maxProperties"];
/** The direction in which each bound tightens. */
const BOUNDS = { minimum: 1, exclusiveMinimum: 1, maximum: -1, exclusiveMaximum: -1 };

/** llguidance keeps bounds as doubles, and then as 64-bit integers. This is the largest that is both. */
const LARGEST_BOUND = 2 ** 63 - 1024;
/** No reply reaches a greater maximum of a count. */
const LARGEST_COUNT = 1e6;

/** llguidance has a state for each remainder of a `multipleOf`, and its limits on work do not count them. */
const MOST_REMAINDERS = 10_000;

const DAY = String.raw`(0[13-9]-\d\d|1\d-\d\d|02-([01]\d|2[0-8]))`;
const LEAP_YEAR = String.raw`(\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)`;
const DATE = String.raw`((\d{3}[1-9]|\d\d[1-9]\d|\d[1-9]\d\d|[1-9]\d{3})-${DAY}|${LEAP_YEAR}-02-29)`;
const TIME = String.raw`\d\d:\d\d:[0-5].*`;
const PATH = String.raw`([\w.~!$&'()*+,;=@/?-]|%[\dA-Fa-f]{2})`;
const LATER = `(${PATH}|:)*`;

/** Patterns for formats that llguidance lacks, and for those where it allows too much, such as any 29 February. */
const FORMAT_PATTERNS = new Map(
  Object.entries({
    date: `^${DATE}$`,
    time: `^${TIME}$`,
    "date-time": `^${DATE}.${TIME}$`,
    "uri-reference": String.raw`^([A-Za-z][A-Za-z\d+.-]*:${LATER}|${PATH}*([/?]${LATER})?)(#${LATER})?$`,
    email: String.raw`^[^@]{1,64}@[^.]{1,63}(\.[^.]{1,63})*$`,
    "json-pointer": "^(/([^~/]|~[01])*)*$",
  }),
);

/** The types that all of `parts` allow. Undefined means any. */
export function commonTypes(parts: JsonObject[]): string[] | undefined {
  const lists = parts.flatMap(({ type }) => (type ? [namesIn(type)] : []));
  const admits = (type: string) => (list: string[]) =>
    list.includes(type) || (type === "integer" && list.includes("number"));
  if (lists.length > 0) return [...new Set(lists.flat())].filter((type) => lists.every(admits(type)));
  const has = (keyword: string) => parts.some((part) => part[keyword] !== undefined);
  const implied = Object.entries(IMPLIED_TYPES).flatMap(([type, keywords]) => (keywords.some(has) ? [type] : []));
  return implied.length === 0 || has("enum") || has("const") ? undefined : implied;
}

/** Schemas that together hold a value to the keywords of `part`. */
export function valueKeywords(part: JsonObject): JsonObject[] {
  const schema: JsonObject = {};
  for (const keyword of COPIED) if (part[keyword] !== undefined) schema[keyword] = part[keyword];
  for (const keyword of MAXIMA) if (Number(part[keyword]) <= LARGEST_COUNT) schema[keyword] = part[keyword];
  for (const [keyword, inwards] of Object.entries(BOUNDS)) {
    const bound = Number(numberText(part[keyword]));
    if (Math.abs(bound) <= Number.MAX_SAFE_INTEGER) schema[keyword] = bound;
    else if (Math.abs(bound) <= 2 ** 63)
      schema[keyword] = -inwards * Math.min(Math.abs(bound) * (1 - 2 ** -52), LARGEST_BOUND);
  }
  if (part.format) schema.format = part.format;
  const patterns = [...namesIn(part.pattern).map(guidedPattern), FORMAT_PATTERNS.get(`${part.format}`)];
  const all = [schema, ...patterns.flatMap((pattern) => (pattern ? [{ pattern }] : []))];
  return all.filter((each) => Object.keys(each).length > 0);
}

/** A schema for the first `multipleOf` among `parts`, unless that is too fine or too large for llguidance. */
export function stepOf(parts: JsonObject[]): { schema: JsonObject; remainders: number } | undefined {
  const multipleOf = Number(numberText(parts.find((part) => part.multipleOf)?.multipleOf));
  const remainders = Number(`${multipleOf}`.replace(".", ""));
  if (!(remainders <= MOST_REMAINDERS) || multipleOf < 1e-6) return undefined;
  // A number with more digits than a double holds is no multiple once it has been read.
  const maximum = Math.floor(1e15 * Math.min(1, multipleOf));
  return { schema: { multipleOf, minimum: -maximum, maximum }, remainders };
}

/** Whether `part` asks for an integer that a double cannot hold, and that llguidance would therefore round. */
export function isBeyondGuidance(part: JsonObject): boolean {
  const isHuge = (value: unknown, sign: number) => sign * Number(numberText(value)) > Number.MAX_SAFE_INTEGER;
  let found = Object.entries(BOUNDS).some(([keyword, inwards]) => isHuge(part[keyword], inwards));
  mapLeaves([part.enum, part.const], (leaf) => {
    found ||= isHuge(leaf, 1) || isHuge(leaf, -1);
  });
  return found;
}
