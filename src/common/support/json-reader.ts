import { type JsonObject, withKeyOrder } from "./json.ts";

/** The limit on a number's length, which is far more than any program writes. */
const LONGEST_NUMBER = 4096;
const WORD = /[\w+.-]*/y;

/** An array or an object whose end has not come yet. */
type Open = { exact: boolean } & ({ items: unknown[] } | { members: JsonObject; key: string; keys: string[] });

type Expected = "a value" | "a value or ]" | "a key" | "a key or }" | "a colon" | "a comma" | "the end";

/** Parses JSON with every number and the order of all keys kept, as `json.ts` describes. Throws a `SyntaxError`. */
export function parseExactly(text: string): unknown {
  const reader = new JsonReader();
  reader.push(text);
  return reader.end();
}

/**
 * Parses JSON piece by piece, so that other work can run between the pieces of a long text, and limits can be checked
 * before it is all read. Strings and numbers are still decoded by `JSON.parse`.
 */
export class JsonReader {
  deepest = 0;
  values = 0;
  private readonly open: Open[] = [];
  private expected: Expected = "a value";
  private result: unknown;
  /** What has been decoded of a string that is not closed yet. */
  private string?: string;
  /** The end of the last piece, if it stopped inside a number, a word or an escape. */
  private held = "";

  /** With `exactKeys`, only the objects under those keys are kept exactly. */
  constructor(private readonly exactKeys?: ReadonlySet<string>) {}

  push(piece: string): void {
    const text = this.held + piece;
    this.held = "";
    for (let at = 0; at < text.length; ) at = this.string === undefined ? this.token(text, at) : this.quoted(text, at);
  }

  end(): unknown {
    this.push(" ");
    if (this.expected !== "the end" || this.string !== undefined) throw new SyntaxError("the text ends too early");
    return this.result;
  }

  /** Reads one token, and returns where the next begins. */
  private token(text: string, at: number): number {
    const character = text.charAt(at);
    if (character === " " || character === "\n" || character === "\r" || character === "\t") return at + 1;
    const { expected } = this;
    const inside = this.open.at(-1);
    const inArray = inside !== undefined && "items" in inside;
    const wantsValue = expected === "a value" || expected === "a value or ]";
    const mayClose = expected === "a comma" || expected === "a value or ]" || expected === "a key or }";
    if (character === '"' && (wantsValue || expected === "a key" || expected === "a key or }")) this.string = "";
    else if (character === ":" && expected === "a colon") this.expected = "a value";
    else if (character === "," && expected === "a comma") this.expected = inArray ? "a value" : "a key";
    else if (character === (inArray ? "]" : "}") && mayClose) this.close();
    else if ((character === "[" || character === "{") && wantsValue) this.begin(character, inside);
    else return this.word(text, at, wantsValue);
    return at + 1;
  }

  private word(text: string, at: number, wanted: boolean): number {
    WORD.lastIndex = at;
    const word = WORD.exec(text)?.[0] ?? "";
    if (!wanted || word === "" || word.length > LONGEST_NUMBER) {
      throw new SyntaxError(`expected ${this.expected} at ${JSON.stringify(text.slice(at, at + 40))}`);
    }
    if (at + word.length === text.length) this.held = word;
    else {
      const value: unknown = JSON.parse(word);
      this.add(`${value}` !== word && this.isExact(this.open.at(-1)) ? JSON.rawJSON(word) : value);
    }
    return at + word.length;
  }

  private quoted(text: string, at: number): number {
    let end = text.indexOf('"', at);
    while (end >= 0 && isEscaped(text, end)) end = text.indexOf('"', end + 1);
    const decodable = end >= 0 ? end : lastEscapeStart(text, at);
    const string = this.string + JSON.parse(`"${text.slice(at, decodable)}"`);
    if (end < 0) {
      this.string = string;
      this.held = text.slice(decodable);
      return text.length;
    }
    this.string = undefined;
    const inside = this.open.at(-1);
    if (inside && "key" in inside && this.expected !== "a value") {
      inside.key = string;
      this.expected = "a colon";
    } else this.add(string);
    return end + 1;
  }

  private begin(bracket: "[" | "{", inside?: Open): void {
    const named = bracket === "{" && inside !== undefined && "key" in inside && this.exactKeys?.has(inside.key);
    const exact = named || this.isExact(inside);
    this.open.push(bracket === "[" ? { exact, items: [] } : { exact, members: {}, key: "", keys: [] });
    this.deepest = Math.max(this.deepest, this.open.length);
    this.expected = bracket === "[" ? "a value or ]" : "a key or }";
  }

  private close(): void {
    const closed = this.open.pop();
    if (closed) this.add("items" in closed ? closed.items : withKeyOrder(closed.members, closed.keys));
  }

  private add(value: unknown): void {
    const inside = this.open.at(-1);
    this.values++;
    this.expected = inside ? "a comma" : "the end";
    if (!inside) this.result = value;
    else if ("items" in inside) inside.items.push(value);
    else {
      const { members, key } = inside;
      if (inside.exact) inside.keys.push(key);
      if (key !== "__proto__") members[key] = value;
      else Object.defineProperty(members, key, { value, enumerable: true, writable: true, configurable: true });
    }
  }

  private isExact(inside?: Open): boolean {
    return inside?.exact ?? this.exactKeys === undefined;
  }
}

function isEscaped(text: string, at: number): boolean {
  let start = at;
  while (text.charAt(start - 1) === "\\") start--;
  return (at - start) % 2 === 1;
}

/** The index of an escape sequence that the end of `text` cuts short, or the text's length if there is none. */
function lastEscapeStart(text: string, from: number): number {
  const tail = Math.max(from, text.length - 5);
  const found = text.slice(tail).search(/\\(u\w{0,3})?$/);
  return found < 0 || isEscaped(text, tail + found) ? text.length : tail + found;
}
