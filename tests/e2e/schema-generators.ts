import fc from "fast-check";

/** A schema whose every keyword is enforced, and a check of a value against it. */
export interface Checked {
  schema: object;
  fits(value: unknown): boolean;
}

const count = fc.nat(3);
const bound = fc.option(fc.oneof(fc.integer({ min: -1200, max: 1200 }), fc.maxSafeInteger()), {
  nil: undefined,
  freq: 3,
});
const name = fc.string({ unit: fc.constantFrom(...'ab1-]^"\\ é名'), minLength: 1, maxLength: 3 });

const integer = fc.tuple(bound, bound).map(([one, other]): Checked => {
  const [minimum, maximum] = one > other ? [other, one] : [one, other];
  const fits = (value) => Number.isInteger(value) && !(value < minimum) && !(value > maximum);
  return { schema: { type: "integer", minimum, maximum }, fits };
});

const fraction = fc.tuple(fc.integer({ min: -500, max: 500 }), fc.integer({ min: 1, max: 500 })).map(
  ([least, more]): Checked => ({
    schema: { type: "number", exclusiveMinimum: least / 100, maximum: (least + more) / 100 },
    fits: (value) => typeof value === "number" && value > least / 100 && value <= (least + more) / 100,
  }),
);

const multiple = fc.integer({ min: 2, max: 60 }).map(
  (multipleOf): Checked => ({
    schema: { type: "integer", multipleOf, minimum: -1000, maximum: 1000 },
    fits: (value) => typeof value === "number" && value % multipleOf === 0,
  }),
);

const date: Checked = {
  schema: { type: "string", format: "date" },
  fits: (value) => typeof value === "string" && new Date(value).toJSON()?.startsWith(`${value}T`),
};

const string = fc.tuple(count, count).map(
  ([minLength, more]): Checked => ({
    schema: { type: ["string", "null"], minLength, maxLength: minLength + more },
    fits: (value) => value === null || (typeof value === "string" && within([...value], minLength, more)),
  }),
);

const choice = fc.array(fc.oneof(name, fc.integer(), fc.boolean()), { minLength: 1, maxLength: 40, size: "max" });

function within({ length }: unknown[], least: number, more: number): boolean {
  return length >= least && length <= least + more;
}

export const { checked } = fc.letrec<{ checked: Checked }>((tie) => ({
  checked: fc.oneof(
    { maxDepth: 3 },
    integer,
    fraction,
    multiple,
    fc.constant(date),
    string,
    choice.map((values) => ({ schema: { enum: values }, fits: (value) => values.includes(value) })),
    fc.tuple(tie("checked"), count, count).map(([{ schema, fits }, minItems, more]) => ({
      schema: { type: "array", items: schema, minItems, maxItems: minItems + more },
      fits: (value) => Array.isArray(value) && within(value, minItems, more) && value.every(fits),
    })),
    fc.array(tie("checked"), { minLength: 1, maxLength: 3 }).map((all) => ({
      schema: { anyOf: all.map(({ schema }) => schema) },
      fits: (value) => all.some(({ fits }) => fits(value)),
    })),
    tie("checked").map(({ schema, fits }) => ({ schema: { allOf: [schema], title: "Wrapped" }, fits })),
    fc.dictionary(name, fc.tuple(tie("checked"), fc.boolean()), { maxKeys: 5 }).map((members) => {
      const properties = Object.fromEntries(Object.entries(members).map(([key, [{ schema }]]) => [key, schema]));
      const required = Object.keys(members).filter((key) => members[key][1]);
      const fits = (value) =>
        value?.constructor === Object &&
        required.every((key) => key in value) &&
        Object.keys(value).every((key) => members[key]?.[0].fits(value[key]));
      return { schema: { type: "object", properties, required }, fits };
    }),
  ),
}));

const odd = fc.constantFrom<unknown>(
  ...[null, true, false, -1, 0, 2, 0.5, 2001, 2 ** 31, 2 ** 63, -(2 ** 63), 1e308, [], {}, ["a"], "", "\0"],
  ...["integer", "string", "array", "object", ["integer", "array"], "#", "#/properties/a", "#/$defs/a", "date"],
  ...["(a*)*b", "^(a|a){0,1999}$", "a{5,2}", "[^\\s\\S]", "\ud800"],
);
const HOLDERS = ["items", "prefixItems", "anyOf", "oneOf", "allOf", "properties", "$defs", "additionalProperties"];
const KEYWORDS = [
  ...["type", "type", "$ref", "enum", "const", "required", "pattern", "format", "nullable", "description"],
  ...["minimum", "maximum", "exclusiveMinimum", "minLength", "maxLength", "minItems", "maxItems"],
];

/** JSON Schema's keywords with any values. */
export const { careless } = fc.letrec<{ careless: object }>((tie) => {
  const inner = fc.oneof({ maxDepth: 3 }, odd, tie("careless"), tie("careless"));
  const held = fc.oneof(inner, fc.array(inner, { maxLength: 2 }), fc.record({ a: inner }));
  const entry = fc.oneof(fc.tuple(fc.constantFrom(...KEYWORDS), odd), fc.tuple(fc.constantFrom(...HOLDERS), held));
  return { careless: fc.array(entry, { maxLength: 4 }).map(Object.fromEntries) };
});
