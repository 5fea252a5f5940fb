import fc from "fast-check";

/** A schema, and a value that fits it. */
export interface Typed {
  schema: Record<string, unknown>;
  value: unknown;
}

// No text here spells a value of another type, since most formats cannot tell the two apart.
const text = fc.constantFrom(
  "plain",
  "two words",
  'it\'s "quoted"',
  "a\nb",
  "é <b> \\n {",
  "  padded ",
  "[open",
  "3 cats",
  "nul",
);
const integer = fc.integer({ min: -99, max: 999 });
const list = fc.array(text, { minLength: 1, maxLength: 2 });
const TEXT = { type: "string" };
const LIST = { type: "array", items: TEXT };

const of = (schema: Typed["schema"], ...values: fc.Arbitrary<unknown>[]): fc.Arbitrary<Typed> =>
  fc.oneof(...values).map((value) => ({ schema, value }));
const nothing = fc.constant(null);

const SIMPLE = [
  of(TEXT, text, fc.constantFrom("12", "null", "True")),
  of({ type: "integer", minimum: -99 }, integer),
  of({ type: "number" }, fc.constantFrom(1.5, -0.25, 3)),
  of({ type: "boolean" }, fc.boolean()),
  of({ type: "integer", enum: [1701, 1702] }, fc.constant(1702)),
  of({ type: "string", enum: ["red", "reddish"] }, fc.constantFrom("red", "reddish")),
  of({ type: "string", format: "date" }, fc.constant("2026-02-03")),
  of({ type: ["string", "null"] }, nothing, text),
  of({ anyOf: [{ type: "integer" }, { type: "null" }], default: null }, nothing, integer),
  of({ anyOf: [TEXT, LIST] }, text, list),
  of({ anyOf: [{ enum: ["None", "few"] }, { type: "boolean" }] }, fc.constantFrom("None", true)),
  of({ enum: ["auto", 1] }, fc.constantFrom("auto", 1)),
  of({}, text, integer, fc.boolean(), list, fc.constant({ deep: 1 })),
  of(LIST, list, fc.constant([])),
];

const NAMES = ["path", "path_two", "description", "type", "items", "required", "Content-Type", "og:title", "x3"];

/** An object with some of these members, of which some are required and some left out. */
function objectOf(member: fc.Arbitrary<Typed>, most: number): fc.Arbitrary<Typed> {
  const entry = fc.tuple(fc.constantFrom(...NAMES), member, fc.constantFrom("required", "given", "given", "absent"));
  const entries = fc.uniqueArray(entry, { selector: ([name]) => name, minLength: most - 1, maxLength: most });
  return fc.tuple(entries, fc.option(integer, { freq: 2 })).map(([members, other]) => {
    const described = members.map(([name, { schema }], index) => [name, { ...schema, description: `About${index}.` }]);
    const given = members.flatMap(([name, { value }, need]) => (need === "absent" ? [] : [[name, value]]));
    const required = members.flatMap(([name, , need]) => (need === "required" ? [name] : []));
    const schema = { type: "object", properties: Object.fromEntries(described), required };
    if (other === null) return { schema, value: Object.fromEntries(given) };
    const open = { ...schema, additionalProperties: { type: "integer" } };
    return { schema: open, value: Object.fromEntries([...given, ["pat", other]]) };
  });
}

const simple = fc.oneof(...SIMPLE);
const inner = objectOf(simple, 2);
const objects = inner.map(({ schema, value }) => ({ schema: { type: "array", items: schema }, value: [value, value] }));
const map = of({ type: "object", additionalProperties: TEXT }, fc.record({ "3": text, "og:title": text }));

/** Moves each member that is an object to `$defs`, as Pydantic does. */
function withDefinitions({ schema, value }: Typed): Typed {
  const $defs = {};
  const properties = Object.entries(schema.properties).map(([name, member], index) => {
    if (!member.properties) return [name, member];
    $defs[`Model${index}`] = member;
    return [name, { $ref: `#/$defs/Model${index}` }];
  });
  return { schema: { ...schema, properties: Object.fromEntries(properties), $defs }, value };
}

const top = objectOf(fc.oneof({ arbitrary: simple, weight: 6 }, inner, objects, map), 5);

/** The parameters of a tool, and the arguments of a call of it. */
export const PARAMETERS: fc.Arbitrary<Typed> = fc.oneof(top, top.map(withDefinitions));

/** One call with each kind of value that has been misread. */
export const KNOWN_HARD: Typed[] = [
  {
    schema: {
      type: "object",
      properties: {
        a: { type: ["string", "null"] },
        b: { anyOf: [TEXT, LIST] },
        c: { enum: ["auto", 1] },
        description: { description: "Anything." },
        type: { type: "array", items: { type: "object", properties: { n: { type: "integer", enum: [1701, 1702] } } } },
      },
    },
    value: { a: null, b: ["x", "y"], c: 1, description: "plain text", type: [{ n: 1702 }] },
  },
  { schema: { type: "object", additionalProperties: TEXT }, value: { "Content-Type": "12", "og:title": "A title" } },
];
