import { isObject, type JsonObject } from "../../../common/support/json.ts";
import { addsTitle } from "../schema/plain.ts";

/** How often each word occurs. */
export type Words = Map<string, number>;

/** Templates spell types in their own ways. gpt-oss has only one for numbers. */
const SYNONYMS = new Map(
  Object.entries({
    ...{ integer: "number", int: "number", float: "number" },
    ...{ str: "string", bool: "boolean", none: "null", nullable: "null" },
  }),
);

/** Keywords whose meaning templates show by their layout, or that mean nothing to a model. */
const UNSPOKEN = new Set(["required", "$schema", "$id", "$comment", "$ref", "title"]);
/** Keywords of which only the value has to be shown. */
const PLAIN = new Set(["description", "enum", "const", "default"]);
const SUBSCHEMAS = new Set(["items", "prefixItems", "anyOf", "oneOf", "allOf"]);
const NAMED_SUBSCHEMAS = new Set(["properties", "$defs", "definitions"]);

export function wordsOf(text: string): Words {
  // A template may print a text as it is or as JSON, so escapes do not count.
  const plain = text
    .replace(/\\+u([\da-f]{4})/gi, (_, code) => String.fromCharCode(Number.parseInt(code, 16)))
    .replace(/\\+[nrt]/g, " ");
  const words: Words = new Map();
  for (const [found] of plain.toLowerCase().matchAll(/[\p{L}\p{N}]+/gu)) {
    const word = SYNONYMS.get(found) ?? found;
    words.set(word, (words.get(word) ?? 0) + 1);
  }
  return words;
}

/** The words that a prompt must hold for a model to know all that a schema says. */
export function schemaWords(schema: JsonObject): Words {
  return wordsOf([...textsOf(schema)].join(" "));
}

function* textsOf(node: unknown, name?: string): Generator<string> {
  if (Array.isArray(node)) for (const each of node) yield* textsOf(each);
  if (!isObject(node)) return;
  if (addsTitle(node, name)) yield `${node.title}`;
  for (const [keyword, value] of Object.entries(node)) {
    if (UNSPOKEN.has(keyword) || value === undefined || value === null) continue;
    // Listed values show their own type.
    if (keyword === "type" && (node.enum || node.const !== undefined)) continue;
    if (SUBSCHEMAS.has(keyword)) yield* textsOf(value);
    else if (NAMED_SUBSCHEMAS.has(keyword)) yield* memberTexts(value, keyword === "properties");
    else if (keyword === "type") yield JSON.stringify(value).replace(/object|array|dict|list/gi, "");
    else if (keyword === "nullable") yield value === true ? "null" : "";
    else if (keyword === "additionalProperties") yield* value === false ? [] : [keyword, ...textsOf(value)];
    else yield `${PLAIN.has(keyword) ? "" : keyword} ${JSON.stringify(value)}`;
  }
}

function* memberTexts(members: unknown, named: boolean): Generator<string> {
  for (const [name, member] of isObject(members) ? Object.entries(members) : []) {
    if (named && member !== false) yield name;
    yield* textsOf(member, named ? name : undefined);
  }
}
