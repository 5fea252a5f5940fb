import { attempt } from "../../../common/support/attempt.ts";
import { ESCAPE, IS_QUANTIFIER, LEXEME } from "../schema/pattern.ts";

const MEMBER = new RegExp(`${ESCAPE}|.`, "gsu");
const IS_SET = /^\\([dDsSwW]|[pP]\{.*)$/;
const CONTROLS = new Map(Object.entries({ "\\0": 0, "\\b": 8, "\\t": 9, "\\n": 10, "\\v": 11, "\\f": 12, "\\r": 13 }));
/** Python's spellings, which Pydantic passes on. */
const ANCHORS = new Map(Object.entries({ "\\A": "^", "\\Z": "$", "\\z": "$" }));
/** What `\s` is in JavaScript. Rust's differs by two characters. */
const SPACES = String.raw`\t-\r \u{a0}\u{1680}\u{2000}-\u{200a}\u{2028}\u{2029}\u{202f}\u{205f}\u{3000}\u{feff}`;
const ANYTHING = String.raw`[\s\S]`;

/**
 * A pattern in a spelling that JavaScript's Unicode mode and Rust read alike, or undefined if it is invalid. Both
 * refuse needless escapes such as `\_`, which are common, and Rust has operators of its own inside a class.
 */
export function standardPattern(pattern: string): string | undefined {
  const standard = attempt(() => (pattern.replaceAll("(?P<", "(?<").match(LEXEME) ?? []).map(standardLexeme).join(""));
  return standard !== undefined && attempt(() => new RegExp(standard, "u")) ? standard : undefined;
}

/**
 * A standard pattern as one that llguidance can follow: anchored, and without lookaround or `\b`, which are left to the
 * validator. It is undefined if the validator has to check all of it.
 */
export function guidedPattern(pattern: string): string | undefined {
  if (/\\[1-9k]|\\u\{d[89a-f]..\}|\[\]/.test(pattern)) return undefined;
  const branches: string[][] = [[]];
  const groups: string[] = [];
  for (const lexeme of pattern.match(LEXEME) ?? []) {
    if (lexeme.startsWith("(")) groups.push(lexeme);
    const isAssertion = groups.some((group) => /[=!]$/.test(group)) || /^\\[bB]$/.test(lexeme);
    if (lexeme === ")") groups.pop();
    if (lexeme === "|" && groups.length === 0) branches.push([]);
    else if (!isAssertion) branches.at(-1)?.push(lexeme);
  }
  const anchored = branches.map((lexemes) => {
    const padding = (anchor: string) => (lexemes.includes(anchor) ? "" : `${ANYTHING}*`);
    return padding("^") + lexemes.map(guidedLexeme).join("") + padding("$");
  });
  return `^(?:${anchored.join("|")})$`;
}

/** One character, spelt so that no regular expression reads a meaning into it. */
export function literal(code: number): string {
  const character = String.fromCodePoint(code);
  return /\w/.test(character) ? character : `\\u{${code.toString(16)}}`;
}

function guidedLexeme(lexeme: string): string {
  if (lexeme === "^" || lexeme === "$") return "";
  if (lexeme === ".") return String.raw`[^\n\r\u{2028}\u{2029}]`;
  if (lexeme.startsWith("(")) return "(?:";
  // A lazy quantifier admits the same strings as a greedy one.
  return IS_QUANTIFIER.test(lexeme) ? lexeme.replace(/(.)\?$/, "$1") : withSpaces(lexeme);
}

/** Rust allows a class inside a class. */
function withSpaces(lexeme: string): string {
  return lexeme.replaceAll("\\s", `[${SPACES}]`).replaceAll("\\S", `[^${SPACES}]`);
}

function standardLexeme(lexeme: string): string {
  if (lexeme === "[^]") return ANYTHING;
  if (/^\[.*\]$/s.test(lexeme)) return standardClass(lexeme);
  if (/^([()|^$.[]|\\([bBk1-9]|$))/.test(lexeme) || IS_QUANTIFIER.test(lexeme) || IS_SET.test(lexeme)) return lexeme;
  return ANCHORS.get(lexeme) ?? literal(codeOf(lexeme));
}

function standardClass(lexeme: string): string {
  const opening = lexeme.startsWith("[^") ? "[^" : "[";
  const members = lexeme.slice(opening.length, -1).match(MEMBER) ?? [];
  const spelt: string[] = [];
  for (const [index, member] of members.entries()) {
    const ends = [members[index - 1], members[index + 1]];
    const isRange = member === "-" && !spelt.slice(-2).includes("-") && ends.every((end) => end && !IS_SET.test(end));
    spelt.push(isRange || IS_SET.test(member) ? member : literal(codeOf(member)));
  }
  return `${opening}${spelt.join("")}]`;
}

function codeOf(character: string): number {
  const digits = /^\\[ux]\{?(\p{AHex}+)/u.exec(character)?.[1];
  if (digits) return Number.parseInt(digits, 16);
  if (/^\\c./.test(character)) return character.charCodeAt(2) % 32;
  return CONTROLS.get(character) ?? character.codePointAt(character.startsWith("\\") ? 1 : 0) ?? 0;
}
