import { KindGuard, type TSchema } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import { isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from "yaml";
import { UserError } from "../../../common/support/errors.ts";
import { isObject } from "../../../common/support/json.ts";

/** Each model of a long file may refer to one anchor. Anchors that hold anchors multiply, and soon pass this. */
const MOST_ALIASES = 10_000;

/** A word that YAML takes for a number or a truth value, such as `3.10`. Its field decides whether it is one. */
export class Ambiguous {
  constructor(
    private readonly text: string,
    private readonly parsed: number | boolean,
  ) {}

  /** Where any type will do. Digits that a number would lose, as those of `0012345` or `123e4567`, stay text. */
  get value(): string | number | boolean {
    const { text, parsed } = this;
    const isLossy = typeof parsed === "number" && (/^[-+]?0\d/.test(text) || !(Math.abs(parsed) < 2 ** 53));
    return isLossy ? text : parsed;
  }

  toString(): string {
    return this.text;
  }
}

/** Whether a value of `YamlFile` is a mapping. */
export function isMapping(value: unknown): value is Record<string, unknown> {
  return isObject(value) && !(value instanceof Ambiguous);
}

/** A fault of the value that these keys lead to. */
export class FieldFault extends Error {
  constructor(
    readonly steps: string[],
    message: string,
  ) {
    super(message);
  }
}

/** A YAML file whose words keep their spelling. A field that is null is left out. */
export class YamlFile {
  readonly value: unknown;
  private readonly lines = new LineCounter();
  private readonly document;

  constructor(
    private readonly path: string,
    text: string,
  ) {
    // A pretty error quotes its lines, and a plain one may end in a word of them. Either could be a key.
    const options = { lineCounter: this.lines, merge: true, stringKeys: true, prettyErrors: false };
    this.document = parseDocument(text, options);
    const [error] = this.document.errors;
    if (error) throw this.faultAt(error.pos[0], error.message.split(": ")[0] ?? "");
    const anchors = new Set<string | undefined>();
    visit(this.document, {
      Node: (_, node) => {
        if (!isAlias(node)) anchors.add(node.anchor);
        else if (!anchors.has(node.source)) {
          throw this.faultAt(node.range?.[0], "this * refers to no anchor: put text that starts with * in quotes");
        }
        if (isScalar(node) && (typeof node.value === "number" || typeof node.value === "boolean")) {
          node.value = new Ambiguous(node.source ?? "", node.value);
        }
      },
    });
    const reviver = (_key: unknown, value: unknown) => value ?? undefined;
    this.value = this.document.toJS({ maxAliasCount: MOST_ALIASES, reviver });
  }

  /** An error with the line of a field or, where that is missing or comes from an anchor, of the nearest above it. */
  faultOf({ steps, message }: FieldFault): UserError {
    let node: unknown = this.document.contents;
    let offset = 0;
    for (const step of steps) {
      const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.value === step) : undefined;
      node = isSeq(node) ? node.items[Number(step)] : pair?.value;
      const start = pair?.key ?? node;
      if (isNode(start)) offset = start.range?.[0] ?? offset;
    }
    return this.faultAt(offset, message);
  }

  private faultAt(offset = 0, cause: string): UserError {
    return new UserError(`${this.path}, line ${this.lines.linePos(offset).line}: ${cause}`);
  }
}

/** A value with the types that a schema asks for, as far as it can have them. One item stands for a list of it. */
export function typed(schema: TSchema | undefined, value: unknown): unknown {
  if (Array.isArray(value)) return Array.from(value, (item) => typed(schema?.items, item));
  if (isMapping(value)) {
    return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, typed(fieldOf(schema, key), field)]));
  }
  if (value === undefined) return null;
  if (KindGuard.IsArray(schema)) return [typed(schema.items, value)];
  if (KindGuard.IsString(schema)) return `${value}`;
  const plain = value instanceof Ambiguous ? value.value : value;
  return schema ? Value.Convert(schema, plain) : plain;
}

/** The schema of one field of a mapping, if it has that field. */
export function fieldOf(schema: TSchema | undefined, key: string): TSchema | undefined {
  if (KindGuard.IsRecord(schema)) return Object.values(schema.patternProperties)[0];
  return KindGuard.IsObject(schema) && Object.hasOwn(schema.properties, key) ? schema.properties[key] : undefined;
}
