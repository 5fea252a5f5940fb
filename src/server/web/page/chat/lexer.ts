import { Marked, type Token, type TokenizerExtension } from "marked";
import { CAUTIOUS_TOKENIZER, LITERALS } from "./literals.ts";

/** TeX between `$$`, `\[` or `\(`, or between dollars that hug it and are not a price's or a shell's. */
const FORMULA =
  /^(?:\$\$([^$]{1,4000})\$\$|\\\[(.{1,4000}?)\\\]|\\\((.{1,4000}?)\\\)|\$(?!\s)([^$\n`]{1,400})(?<!\s)\$(?![\w{]|(?<=[/:=]\$)|(?<=[)}]\$)\())/s;

const inlineFormula: TokenizerExtension = {
  name: "formula",
  level: "inline",
  start: (source) => source.match(/\$|\\[[(]/)?.index,
  tokenizer(source, earlier) {
    // These brackets are a path's or a pattern's, as in `s/\(a\)/b/`.
    if (source.startsWith("\\") && /(?:[/^]|\\\w*)$/.test(earlier.at(-1)?.raw.slice(-100) ?? "")) return undefined;
    const [raw, dollars, brackets, parentheses, dollar] = FORMULA.exec(source) ?? [];
    const display = dollars ?? brackets;
    return raw
      ? { type: "formula", raw, text: display ?? parentheses ?? dollar, display: display !== undefined }
      : undefined;
  },
};

/** On lines of its own, where a line of it could pass for a list or a heading's underline. */
const blockFormula: TokenizerExtension = {
  name: "formula",
  level: "block",
  tokenizer(source) {
    const [raw, dollars, brackets] =
      /^ *(?:\$\$\n([^$]{1,4000})\$\$|\\\[\n(.{1,4000}?)\\\]) *(?:\n|$)/s.exec(source) ?? [];
    return raw ? { type: "formula", raw, text: dollars ?? brackets, display: true } : undefined;
  },
};

/** Of two extensions, marked tries the later one first. */
const marked = new Marked({
  gfm: true,
  breaks: true,
  extensions: [...LITERALS, blockFormula, inlineFormula],
  tokenizer: CAUTIOUS_TOKENIZER,
});

/** A reply's blocks. A model stuck in a loop can nest quotes or lists deeper than the stack allows. */
export function blocksOf(text: string): Token[] {
  const asText = [{ type: "code", raw: text, text }];
  if (/^(?:[ \t]*(?:>|[-*+] |\d+[.)] )){50}/m.test(text)) return asText;
  try {
    return marked.lexer(text);
  } catch {
    return asText;
  }
}
