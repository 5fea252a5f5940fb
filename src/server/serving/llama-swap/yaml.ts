import { KindGuard, type TSchema } from "@sinclair/typebox";
import { Value } from "@sinclair/typebox/value";
import { isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from "yaml";
import { UserError } from "../../../common/support/errors.ts";
import { isObject } from "../../../common/support/json.ts";

/**
 * The limit on YAML aliases. It lets every model of a long file refer to an anchor, and stops nested anchors that
 * multiply.
 */
const MOST_ALIASES = 10_000;

/**
 * A word such as `3.10`, which YAML reads as a number or a boolean. The schema of its field decides whether it stays
 * text.
 */
class Ambiguous {
  constructor(
    private readonly text: string,
    private readonly parsed: number | boolean,
  ) {}

  /**
   * Its value in a field that takes any type. A word that would lose digits as a number, such as `0012345` or
   * `123e4567`, stays text.
   */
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

/** A YAML file whose words keep their spelling. */
export class YamlFile {
  readonly value: unknown;
  private readonly lines = new LineCounter();
  private readonly document;

  constructor(
    private readonly path: string,
    text: string,
  ) {
    // A pretty error quotes lines of the file, and a plain one may end with a word from them. Either could reveal an
    // API key.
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
    this.value = this.document.toJS({ maxAliasCount: MOST_ALIASES });
  }

  /**
   * An error that gives a field's line. If the field is missing or comes from an anchor, it gives the line of the
   * nearest parent.
   */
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

/** Converts a value to the types that a schema asks for, where it can. A single item is accepted in place of a list. */
export function typed(schema: TSchema | undefined, value: unknown): unknown {
  if (Array.isArray(value)) return Array.from(value, (item) => typed(schema?.items, item));
  if (isMapping(value)) {
    return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, typed(fieldOf(schema, key), field)]));
  }
  if (value === undefined || value === null) return null;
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
