import { RequestError } from "../../../common/support/errors.ts";
import { isObject, type JsonObject, orderedObject } from "../../../common/support/json.ts";
import { MAX_REPETITIONS } from "./grammars.ts";
import { enforceableKeywords, isSet, type Report, typesOf } from "./keywords.ts";
import { PatternRewriter, UnsupportedPattern } from "./pattern.ts";
import { intersection, partsOf, propertiesOf, referent, withoutAlternatives } from "./references.ts";

/**
 * Rewriting schemas blocks other requests, so the work is capped. The request's size does not bound it, because `allOf`
 * copies the schemas that it includes.
 */
const MAX_SCHEMAS = 50_000;
/** This many copied characters count as one schema. */
const CHARACTERS_PER_SCHEMA = 100;

/** What the schemas of one request share, since they go into one grammar. */
export class SchemaSet {
  readonly patterns = new PatternRewriter();
  private definitions = 0;
  private schemas = 0;

  /** llama.cpp's converter confuses definitions with similar names, even in different tools, so each gets a number. */
  newName(): string {
    return `d${this.definitions++}`;
  }

  count(schemas: number): void {
    this.schemas += schemas;
    if (this.schemas <= MAX_SCHEMAS) return;
    throw new RequestError("invalid", `the request holds over ${MAX_SCHEMAS} nested schemas, with allOf written out`);
  }
}

/**
 * Rewrites a schema into the form that llama.cpp's converter from schemas to grammars enforces best, and lists what it
 * still will not enforce.
 */
export class Enforceable {
  /** JSON pointers, each ending in a keyword. */
  readonly unenforced: string[] = [];
  private readonly definitions = new Map<JsonObject, { name: string; path: string }>();

  constructor(
    private readonly root: JsonObject,
    private readonly set: SchemaSet,
  ) {}

  asValue(): JsonObject {
    return this.withDefinitions(this.visit(this.merged(this.root, "#"), "#"));
  }

  /**
   * The schema of a tool's arguments. Alternatives at its top are merged into one object, because call formats with a
   * tag for each argument read only the top-level properties.
   */
  asArguments(): JsonObject {
    const merged = this.merged(this.root, "#");
    for (const keyword of ["oneOf", "anyOf"].filter((each) => Array.isArray(merged[each]))) {
      this.reporter("#")(keyword);
      // The result is not needed: the call counts the work of merging towards `MAX_SCHEMAS`.
      for (const each of [merged[keyword]].flat().filter(isObject)) this.merged(each, "#");
    }
    const top = withoutAlternatives(this.root, merged);
    return this.withDefinitions(this.visit({ ...top, type: "object", nullable: undefined }, "#"));
  }

  private withDefinitions(schema: JsonObject): JsonObject {
    const $defs: JsonObject = {};
    // Visiting a definition may add more, and the loop reaches those too.
    for (const [node, { name, path }] of this.definitions) $defs[name] = this.visit(this.merged(node, path), path);
    return this.definitions.size > 0 ? { ...schema, $defs } : schema;
  }

  /** `node` with no `$ref` or `allOf` at its top. */
  private merged(node: JsonObject, path: string): JsonObject {
    if (!node.$ref && !node.allOf) return node;
    const parts = partsOf(this.root, node);
    this.set.count(parts.length + JSON.stringify(parts).length / CHARACTERS_PER_SCHEMA);
    const report = this.reporter(path);
    const isDangling = parts.some(({ $ref }) => $ref && referent(this.root, $ref) === undefined);
    const isEndless = parts.every(({ $ref }) => isObject(referent(this.root, $ref)));
    if (isDangling || isEndless) report("$ref");
    const { schema, whole } = intersection(parts);
    if (!whole) report(node.allOf ? "allOf" : "$ref");
    return schema;
  }

  private visit(node: unknown, path: string): JsonObject {
    this.set.count(1);
    if (!isObject(node)) return {};
    if (node.$ref || node.allOf) return this.reference(node, path);
    const report = this.reporter(path);
    const schema = enforceableKeywords(node, report);
    schema.pattern = typeof node.pattern === "string" ? this.pattern(node.pattern, report) : undefined;
    schema.items = this.items(node, path);
    schema.anyOf = this.alternatives(node, path);
    return Object.assign(schema, this.members(node, path));
  }

  /** A `$ref` or an `allOf` may be recursive, so it becomes a definition, which is visited only once. */
  private reference(node: JsonObject, path: string): JsonObject {
    const target = referent(this.root, node.$ref);
    const isBare = isObject(target) && !node.allOf && Object.keys(intersection([node]).schema).length === 0;
    const define = () => ({ name: this.set.newName(), path: isBare ? `${node.$ref}` : path });
    const { name } = this.definitions.getOrInsertComputed(isBare ? target : node, define);
    return { $ref: `#/$defs/${name}` };
  }

  private members(node: JsonObject, path: string): JsonObject {
    const { properties, additionalProperties: others } = node;
    const visited = propertiesOf(node)
      .filter(([, child]) => child !== false)
      .map(([name, child]): [string, unknown] => [name, this.visit(child, `${path}/properties/${name}`)]);
    const isFlag = typeof others === "boolean" || !isSet(others);
    return {
      properties: properties ? orderedObject(visited) : undefined,
      additionalProperties: isFlag ? (others ?? undefined) : this.visit(others, `${path}/additionalProperties`),
    };
  }

  private items(node: JsonObject, path: string): JsonObject | JsonObject[] | undefined {
    const keyword = Array.isArray(node.prefixItems) ? "prefixItems" : "items";
    const given = node[keyword];
    if (keyword === "prefixItems" && isObject(node.items)) this.reporter(path)("items");
    if (!isSet(given)) return undefined;
    return Array.isArray(given)
      ? given.map((each, index) => this.visit(each, `${path}/${keyword}/${index}`))
      : this.visit(given, `${path}/items`);
  }

  /** The converter ignores the keywords beside `anyOf`, so the node's type is copied into each alternative. */
  private alternatives(node: JsonObject, path: string): JsonObject[] | undefined {
    const report = this.reporter(path);
    const [keyword, other] = ["oneOf", "anyOf"].filter((each) => Array.isArray(node[each]));
    if (other) report(other);
    if (!keyword) return undefined;
    const given: unknown[] = [node[keyword]].flat();
    const describesObject = (each: unknown) => isObject(each) && Boolean(each.properties ?? each.$ref ?? each.allOf);
    if (given.every((each) => each === false) || (node.properties && !given.some(describesObject))) {
      report(keyword);
      return undefined;
    }
    if (node.properties) report("properties");
    const inheritsType = (each: JsonObject) => typesOf(node).length > 0 && !each.type && !each.$ref && !each.allOf;
    return given.flatMap((each, index) => {
      const typed = isObject(each) && inheritsType(each) ? { ...each, type: node.type } : each;
      return each === false ? [] : [this.visit(typed, `${path}/${keyword}/${index}`)];
    });
  }

  private pattern(pattern: string, report: Report): string | undefined {
    try {
      // In a rewritten pattern, braces appear only in quantifiers.
      return this.set.patterns.rewrite(pattern).replace(/\{(\d+),?(\d*)\}/g, (quantifier, least, most) => {
        if (Number(least) > MAX_REPETITIONS) throw new UnsupportedPattern();
        if (Number(most) <= MAX_REPETITIONS) return quantifier;
        report("pattern");
        return `{${least},}`;
      });
    } catch (error) {
      if (!(error instanceof UnsupportedPattern)) throw error;
      report("pattern");
      return undefined;
    }
  }

  private reporter(path: string): Report {
    return (keyword) => this.unenforced.push(`${path}/${keyword}`);
  }
}
