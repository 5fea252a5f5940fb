import type { Static, TSchema } from "@sinclair/typebox";
import { Value, type ValueError, ValueErrorType, ValuePointer } from "@sinclair/typebox/value";
import {
  findNodeAtLocation,
  getNodeValue,
  type JSONVisitor,
  type Node,
  type ParseError,
  parseTree,
  printParseErrorCode,
  visit,
} from "jsonc-parser";
import { UserError } from "./errors.ts";
import { suggestion } from "./suggest.ts";
import { readUserText } from "./user-text.ts";

/** The parser recurses, so deeper nesting would overflow its stack. */
const MOST_DEPTH = 100;

/** The fields of a config whose values no message quotes. */
const MAY_HOLD_SECRETS = /^models(\.[^.]+)?$|\.(\w*command|environment|url|api_key)\b/;

/**
 * Reads a JSON file that a person wrote, which may have comments and trailing commas, and checks it against a schema.
 * A fault is a `UserError` that names the line and the field. A field's `description` says what it must be.
 */
export function readUserFile<Schema extends TSchema>(path: string, schema: Schema): Static<Schema> {
  const text = readUserText(path);
  const fault = (offset: number, cause: string) =>
    new UserError(`${path}, line ${text.slice(0, offset).split("\n").length}: ${cause}`);
  const requireShallow: JSONVisitor["onObjectBegin"] = (offset, _length, _line, _column, steps) => {
    if (steps().length > MOST_DEPTH) throw fault(offset, `values are nested more than ${MOST_DEPTH} deep`);
  };
  visit(text, { onObjectBegin: requireShallow, onArrayBegin: requireShallow });

  const errors: ParseError[] = [];
  const tree = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  if (errors[0]) throw fault(errors[0].offset, syntaxCause(text, errors[0]));
  if (!tree) throw new UserError(`${path} is empty: it should hold JSON`);

  const repeated = repeatedKey(tree);
  if (repeated) throw fault(repeated.offset, `"${repeated.value}" is given twice: keep one`);

  const value = withoutNulls(getNodeValue(tree));
  respellChoices(schema, value);
  if (Value.Check(schema, value)) return value;
  const { steps, cause } = schemaFault(schema, value);
  throw fault(nearestNode(tree, steps).offset, cause);
}

/** Picks the error that best explains why a value fails a schema, and gives the keys that lead to it. */
export function schemaFault(
  schema: TSchema,
  value: unknown,
  { quotes = true } = {},
): { steps: string[]; cause: string } {
  // An unknown version is reported first, since it would explain every other error. An unknown field comes next, since
  // a misspelling would explain a missing field.
  const all = [...Value.Errors(schema, value)];
  const error =
    all.find(({ path }) => path === "/version") ??
    all.find(({ type }) => type === ValueErrorType.ObjectAdditionalProperties) ??
    all[0];
  const steps = [...ValuePointer.Format(error?.path ?? "")];
  return { steps, cause: error ? schemaCause(error, steps, quotes) : "it is not valid" };
}

function syntaxCause(text: string, { error, offset, length }: ParseError): string {
  const words = printParseErrorCode(error).replace(/\B[A-Z]/g, " $&");
  const found = text.slice(offset, offset + Math.min(length, 40));
  const hint = /^['‘’“”]/.test(found) ? ': JSON takes straight double quotes (")' : "";
  return `${words.toLowerCase()} ${found ? `at ${found}` : "at the end"}${hint}`;
}

function repeatedKey(node: Node): Node | undefined {
  const seen = new Set<unknown>();
  for (const child of node.children ?? []) {
    const key = child.type === "property" ? child.children?.[0] : undefined;
    if (key && seen.has(key.value)) return key;
    seen.add(key?.value);
    const inner = repeatedKey(child);
    if (inner) return inner;
  }
  return undefined;
}

/** Drops the fields that are null, since null means the same as leaving a field out. */
function withoutNulls(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(withoutNulls);
  if (typeof value !== "object" || value === null) return value;
  const fields = Object.entries(value).filter(([, field]) => field !== null);
  return Object.fromEntries(fields.map(([name, field]) => [name, withoutNulls(field)]));
}

/** A choice among fixed words, such as a device's name, may be written in any letter case. */
function respellChoices(schema: TSchema, file: unknown): void {
  for (const { schema: field, value, path } of [...Value.Errors(schema, file)]) {
    const choices: TSchema[] = field.anyOf ?? [];
    const word = typeof value === "string" ? value.toLowerCase() : undefined;
    const meant = choices.find((choice) => typeof choice.const === "string" && choice.const.toLowerCase() === word);
    if (meant) ValuePointer.Set(file, path, meant.const);
  }
}

function nearestNode(tree: Node, steps: string[]): Node {
  return steps.reduce((node, step) => findNodeAtLocation(node, [node.type === "array" ? +step : step]) ?? node, tree);
}

function schemaCause({ type, schema, value, message }: ValueError, steps: string[], quotes: boolean): string {
  const field = steps.join(".") || "the file";
  if (type === ValueErrorType.ObjectRequiredProperty) return `${field} is missing`;
  if (type === ValueErrorType.ObjectAdditionalProperties) {
    const fields = Object.keys(schema.properties ?? {});
    return `${field} is unknown: ${suggestion(steps.at(-1) ?? "", fields) ?? `the fields are ${fields.join(", ")}`}`;
  }
  const choices: TSchema[] = schema.anyOf ?? [];
  const anyOf = choices.map((choice) => JSON.stringify(choice.const) ?? choice.type).join(" or ");
  const expected = schema.description ?? (anyOf || message.replace(/^Expected (\w+ to be )?/, ""));
  const found = quotes && !MAY_HOLD_SECRETS.test(field) ? `, not ${JSON.stringify(value)?.slice(0, 60)}` : "";
  return `${field}: expected ${expected}${found}`;
}
