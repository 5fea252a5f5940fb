// llama.cpp writes a template's reply in GBNF: its reasoning, its markers and fences, and a place for the JSON. This
// turns that frame into Lark, where llguidance can fill the place.
import type { Rendering } from "../native/protocol.ts";
import { opensReasoning } from "../prompt/reasoning.ts";
import type { JsonObject } from "../types.ts";
import { literal } from "./regex.ts";

/** The schema to render a template with, so that its grammar shows the place. */
export const PLACE = { const: "engine-place" };
const PLACE_RULE = JSON.stringify(JSON.stringify(PLACE.const));

const LEXEME = /"(?:\\.|[^"\\])*"|\[(?:\\.|[^\]\\])*\]|\{[^}]*\}|[\w-]+|\S/gu;
const CHARACTER = /\\(?:x\p{AHex}{2}|u\p{AHex}{4}|U\p{AHex}{8}|.)|./gsu;
const ESCAPES = new Map(Object.entries({ "\\t": 9, "\\n": 10, "\\r": 13 }));

/** Free text up to a marker is an automaton, with a rule for each state. This matches the name of the first. */
const AUTOMATON = /^(until|ac)-\d+$/;

/** The grammar of a reply that is nothing but JSON. */
export function bareLark(schema: JsonObject): string {
  return `start: %json ${JSON.stringify(schema)}`;
}

/** A frame for a template that has none. It closes any reasoning that the prompt has opened. */
export function plainFrame(prompt: Rendering): string {
  const opening = prompt.generationPrompt + (opensReasoning(prompt) ? prompt.reasoningEnds[0] : "");
  return `root ::= ${JSON.stringify(opening)} place\nplace ::= ${PLACE_RULE}`;
}

/** `gbnf` with `schema` in its place, or undefined if it has none. */
export function framedLark(gbnf: string, schema: JsonObject): string | undefined {
  if (!gbnf.includes(PLACE_RULE)) return undefined;
  // Qwen's reasoning may also end unclosed, where a call begins. An answer there would be read as reasoning.
  const lines = gbnf.replace(/(until-\d+ \([^()]*") \| \)/, "$1)").split("\n");
  const rules = new Map(lines.map((line) => [line.split(" ", 1)[0], line.slice(line.indexOf("::=") + 3)]));
  const lexemesOf = (name: string) => [...(rules.get(name)?.match(LEXEME) ?? [])];
  const lark = [`start: ${larkName("root")}`];
  const reached = new Set(["root"]);
  for (const name of reached) {
    const lexemes = lexemesOf(name);
    if (AUTOMATON.test(name)) lark.push(...automaton(name, lexemesOf));
    else if (lexemes[0] === PLACE_RULE) lark.push(`${larkName(name)}: %json ${JSON.stringify(schema)}`);
    else {
      for (const lexeme of lexemes) if (rules.has(lexeme)) reached.add(lexeme);
      lark.push(`${larkName(name)}: ${lexemes.map(larkLexeme).join(" ")}`);
    }
  }
  return lark.join("\n");
}

/**
 * In GBNF each state's rule ends in the next state, which would take llguidance time in the square of the text's
 * length. Here each state's rule begins with the state before it.
 */
function automaton(first: string, lexemesOf: (name: string) => string[]): string[] {
  const arrivals = new Map([[first, ['""']]]);
  const ends: string[] = [];
  for (const state of arrivals.keys()) {
    const here = `at_${larkName(state)}`;
    for (const alternative of lexemesOf(state).join("\n").split(/^\|$/m)) {
      const [characters, next] = alternative.trim().split("\n");
      // Most text stays in the first state, where a run of it can be one lexeme.
      const step = characters
        ? `${here} /${larkClass(characters)}${next === first && state === first ? "+" : ""}/`
        : here;
      (next ? arrivals.getOrInsert(next, []) : ends).push(step);
    }
  }
  const states = [...arrivals].map(([state, ways]) => `at_${larkName(state)}: ${ways.join(" | ")}`);
  return [`${larkName(first)}: ${ends.join(" | ")}`, ...states];
}

// Each character is a lexeme of its own. llguidance takes the longest lexeme, where GBNF follows every reading.
function larkLexeme(lexeme: string): string {
  if (lexeme.startsWith("[")) return `/${larkClass(lexeme)}/`;
  if (!lexeme.startsWith('"')) return /^\w/.test(lexeme) ? larkName(lexeme) : lexeme;
  const characters = (lexeme.slice(1, -1).match(CHARACTER) ?? []).map((each) => `/${literal(codeOf(each))}/`);
  return `(${characters.join(" ")})`;
}

function larkClass(lexeme: string): string {
  const opening = lexeme.startsWith("[^") ? "[^" : "[";
  const members = [...(lexeme.slice(opening.length, -1).match(CHARACTER) ?? [])];
  const isRange = (index: number) => members[index] === "-" && index > 0 && index < members.length - 1;
  return `${opening}${members.map((each, index) => (isRange(index) ? each : literal(codeOf(each)))).join("")}]`;
}

function larkName(name: string): string {
  return `rule_${name.toLowerCase().replaceAll("-", "_")}`;
}

function codeOf(character: string): number {
  if (/^\\[xuU]./.test(character)) return Number.parseInt(character.slice(2), 16);
  return ESCAPES.get(character) ?? character.codePointAt(character.startsWith("\\") ? 1 : 0) ?? 0;
}
