import {
  KindGuard,
  type Static,
  type TLiteral,
  type TProperties,
  type TSchema,
  type TUnion,
  Type,
} from "@sinclair/typebox";
import { type TypeCheck, TypeCompiler, type ValueError } from "@sinclair/typebox/compiler";
import { RequestError } from "../../../common/support/errors.ts";
import { isObject, type JsonObject } from "../../../common/support/json.ts";
import { LIMITS } from "../limits.ts";
import { invalid } from "./errors.ts";

/** Any JSON object, passed on as it came. */
export const AnyObject = Type.Unsafe<JsonObject>(Type.Object({}));

/** An object whose every field may be left out. */
export const options = <Fields extends TProperties>(fields: Fields) => Type.Partial(Type.Object(fields));

/** The same fields, to spread among required ones. */
export const optional = <Fields extends TProperties>(fields: Fields) => options(fields).properties;

/** An object told from its siblings by `type`. */
export function tagged<
  const Tag extends string,
  Required extends TProperties,
  Rest extends TProperties = Record<never, never>,
>(type: Tag, required: Required, rest?: Rest) {
  return Type.Composite([
    Type.Object({ type: Type.Literal(type) }),
    Type.Object(required),
    options<Rest>(rest ?? Object.create(null)),
  ]);
}

export function oneOf<const Value extends string>(...values: Value[]): TUnion<TLiteral<Value>[]> {
  return Type.Union(values.map((value) => Type.Literal(value)));
}

/** A function that returns a body as the schema's type, or throws an error that names the field at fault. */
export function validator<Schema extends TSchema>(schema: Schema): (body: unknown) => Static<Schema> {
  let check: TypeCheck<Schema> | undefined;
  return (body) => {
    check ??= TypeCompiler.Compile(schema);
    if (check.Check(body)) return body;
    dropNulls(schema, body);
    if (check.Check(body)) return body;
    const error = check.Errors(body).First();
    throw error?.path ? explain(error) : new RequestError("invalid", "the request body must be a JSON object");
  };
}

// Only declared fields count as absent when null: a null inside a tool's schema or arguments is the client's data.
function dropNulls(schema: TSchema, value: unknown): void {
  if (typeof value !== "object") return;
  if (KindGuard.IsUnion(schema)) {
    for (const variant of schema.anyOf) dropNulls(variant, value);
  } else if (Array.isArray(value)) {
    if (KindGuard.IsArray(schema)) for (const item of value) dropNulls(schema.items, item);
  } else if (isObject(value) && KindGuard.IsObject(schema)) {
    for (const [name, field] of Object.entries(schema.properties)) {
      if (value[name] === null) delete value[name];
      else dropNulls(field, value[name]);
    }
  }
}

function explain(error: ValueError): RequestError {
  const field = fieldName(error.path);
  if (error.value === undefined) return invalid(field, "is required");
  if (!KindGuard.IsUnion(error.schema)) return invalid(field, `is invalid: ${error.message.replace(/^E/, "e")}`);

  // A union's own error says nothing useful, so follow the variant that the client meant.
  const { value } = error;
  const alike = error.schema.anyOf.filter((variant) => !("const" in variant) && isOfType(variant, value));
  const meant = alike.filter((variant) => !wrongTag(variant, value));
  const causes = meant.flatMap((variant) => error.errors[error.schema.anyOf.indexOf(variant)]?.First() ?? []);
  const [cause] = causes.sort((a, b) => likelihood(b) - likelihood(a));
  if (cause) return explain(cause);
  const tag = alike[0] && wrongTag(alike[0], value);
  if (!tag) return invalid(field, `must be ${choices(error.schema.anyOf)}`);
  return invalid(`${field}.${tag}`, `must be ${choices(alike.flatMap((variant) => variant.properties[tag] ?? []))}`);
}

/**
 * Ranks the errors of a union's variants. A value of the right type that breaks a rule ranks above a wrong type, and
 * then the deeper error wins.
 */
function likelihood({ schema, value, path }: ValueError): number {
  const rightType = alternatives(schema).some((one) => isOfType(one, value));
  return (rightType ? LIMITS.nesting : 0) + path.split("/").length;
}

function isOfType(schema: TSchema, value: unknown): boolean {
  if (Array.isArray(value)) return schema.type === "array";
  return (
    schema.type === (isObject(value) ? "object" : typeof value) ||
    (schema.type === "integer" && Number.isInteger(value))
  );
}

/** The name of the tag, `type` or `role`, whose value rules this variant out. */
function wrongTag(variant: TSchema, value: unknown): string | undefined {
  if (!KindGuard.IsObject(variant) || !isObject(value)) return undefined;
  return ["type", "role"].find((tag) => {
    const schema = variant.properties[tag];
    if (!schema || (value[tag] === undefined && KindGuard.IsOptional(schema))) return false;
    return alternatives(schema).every((literal) => "const" in literal && literal.const !== value[tag]);
  });
}

function alternatives(schema: TSchema): TSchema[] {
  return KindGuard.IsUnion(schema) ? schema.anyOf.flatMap(alternatives) : [schema];
}

function choices(schemas: TSchema[]): string {
  const names = schemas
    .flatMap(alternatives)
    .map((one) => ("const" in one ? JSON.stringify(one.const) : `${/^[aio]/.test(one.type) ? "an" : "a"} ${one.type}`));
  return new Intl.ListFormat("en-GB", { type: "disjunction" }).format(new Set(names));
}

/** `/messages/0/role` as `messages[0].role`. */
function fieldName(pointer: string): string {
  return pointer
    .slice(1, 200)
    .replace(/\/(\d+)(?=\/|$)/g, "[$1]")
    .replaceAll("/", ".");
}
