import { attempt } from "../../../common/support/attempt.ts";

/** A regular expression that cannot be turned into a grammar. */
export class UnsupportedPattern extends Error {}

const GROUP = String.raw`\((?:\?(?:<[=!]|<\w+>|.))?`;
const QUANTIFIER = String.raw`(?:[*+?]|\{\d+(?:,\d*)?\})\??`;
const CLASS = String.raw`\[(?:\\.|[^\]\\])*\]`;
export const ESCAPE = String.raw`\\(?:[pPu]\{[^}]*\}|u\p{AHex}{4}|x\p{AHex}{2}|c[A-Za-z]|.)`;
export const LEXEME = new RegExp([GROUP, QUANTIFIER, CLASS, ESCAPE, "."].join("|"), "gsu");
export const IS_QUANTIFIER = new RegExp(`^${QUANTIFIER}$`);

/** Each distinct character class is run over some 63,000 characters, and no other client is served meanwhile. */
const MAX_CLASSES = 128;

/** The characters that JSON writes as an escape, and the letter of each. Other control characters are left out. */
const JSON_ESCAPES = { '"': '"', "\\": "\\", "\n": "n", "\r": "r", "\t": "t" };

/** Ranges of the characters that stand for themselves in a JSON string, below the astral planes. */
const PLAIN_RANGES = [
  [0x20, 0x21],
  [0x23, 0x5b],
  [0x5d, 0xd7ff],
  [0xe000, 0xffff],
] as const;

/**
 * Rewrites patterns for llama.cpp's converter. It knows no `\d`, `\w` or `\s`, needs both `^` and `$`, and matches a
 * string as JSON spells it, escapes included.
 */
export class PatternRewriter {
  private readonly atoms = new Map<string, string>();
  private alphabets?: string[];

  /** Throws an `UnsupportedPattern`. */
  rewrite(pattern: string): string {
    if (!compile(pattern)) throw new UnsupportedPattern();
    const branches: string[][] = [[]];
    let depth = 0;
    for (const lexeme of pattern.match(LEXEME) ?? []) {
      depth += Number(lexeme.startsWith("(")) - Number(lexeme === ")");
      if (lexeme === "|" && depth === 0) branches.push([]);
      else branches.at(-1)?.push(lexeme);
    }
    return `^${branches.map((branch) => this.branch(branch)).join("|")}$`;
  }

  private branch(lexemes: string[]): string {
    const [starts, ends] = [lexemes[0] === "^", lexemes.at(-1) === "$"];
    const body = lexemes.slice(starts ? 1 : 0, ends ? -1 : undefined).map((lexeme) => this.lexeme(lexeme));
    const anything = () => `${this.atom("[^]")}*`;
    return (starts ? "" : anything()) + body.join("") + (ends ? "" : anything());
  }

  private lexeme(lexeme: string): string {
    if (lexeme === ")" || lexeme === "|") return lexeme;
    if (/^\((\?:|\?<\w+>)?$/.test(lexeme)) return "(";
    // A lazy quantifier admits the same strings as a greedy one.
    if (IS_QUANTIFIER.test(lexeme)) return lexeme.replace(/(.)\?$/, "$1");
    if (/^(\(|[$^]|\\[bBkAZz1-9])/.test(lexeme)) throw new UnsupportedPattern();
    const code = lexeme.codePointAt(0) ?? 0;
    return /\w/.test(lexeme.charAt(0)) || code > 0x7f ? `[${spell(code)}]` : this.atom(lexeme);
  }

  private atom(atom: string): string {
    return this.atoms.getOrInsertComputed(atom, () => this.charactersOf(atom));
  }

  // The atom is run over every character to find its ranges, so that we need no parser for character classes.
  private charactersOf(atom: string): string {
    if (this.atoms.size >= MAX_CLASSES) throw new UnsupportedPattern();
    const runs = compile(`(?:${atom})+`, "g");
    if (!runs) throw new UnsupportedPattern();
    const admits = (text: string) => text.match(runs)?.[0] === text;
    this.alphabets ??= PLAIN_RANGES.map(([first, last]) => {
      const codes = Uint16Array.from({ length: last - first + 1 }, (_, index) => first + index);
      return Buffer.from(codes.buffer).toString("utf16le");
    });
    const ranges = this.alphabets
      .flatMap((alphabet) => alphabet.match(runs) ?? [])
      .map((run) => `${spell(run.charCodeAt(0))}-${spell(run.charCodeAt(run.length - 1))}`);
    if (admits("\u{10000}\u{1F600}\u{10FFFF}")) ranges.push(`${spell(0x10000)}-${spell(0x10ffff)}`);
    const letters = Object.entries(JSON_ESCAPES).flatMap(([value, letter]) => (admits(value) ? [letter] : []));
    const choices = ranges.length > 0 ? [`[${ranges.join("")}]`] : [];
    if (letters.length > 0) choices.push(`[\\x5c][${letters.map((letter) => spell(letter.charCodeAt(0))).join("")}]`);
    if (choices.length === 0) throw new UnsupportedPattern();
    return `(${choices.join("|")})`;
  }
}

// Unicode mode is what JSON Schema asks for, but it forbids needless escapes such as `\-`, which are common.
function compile(pattern: string, flags = ""): RegExp | undefined {
  return attempt(() => new RegExp(pattern, `${flags}u`)) ?? attempt(() => new RegExp(pattern, flags));
}

function spell(code: number): string {
  const [letter, digits] = code > 0xffff ? ["U", 8] : code > 0xff ? ["u", 4] : ["x", 2];
  return `\\${letter}${code.toString(16).padStart(digits, "0")}`;
}
