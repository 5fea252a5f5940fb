import { Marked, type Token, type TokenizerExtension } from "marked";

/** TeX between `$$`, `\[` or `\(`, or between dollars that hug it and are not a price's. */
const FORMULA =
  /^(?:\$\$([^$]{1,4000})\$\$|\\\[(.{1,4000}?)\\\]|\\\((.{1,4000}?)\\\)|\$(?!\s)([^$\n`]{1,400})(?<!\s)\$(?!\w))/s;

const inlineFormula: TokenizerExtension = {
  name: "formula",
  level: "inline",
  start: (source) => source.match(/\$|\\[[(]/)?.index,
  tokenizer(source) {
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

/** `false` leaves a token to marked, and `undefined` says that there is none. */
const marked = new Marked({
  gfm: true,
  breaks: true,
  extensions: [blockFormula, inlineFormula],
  tokenizer: {
    // One tilde is a range or an estimate.
    del: (source) => (source.startsWith("~~") ? false : undefined),
    // A star between two operands multiplies.
    emStrong: (source, _masked, before = "") =>
      /[\w)\]*]/.test(before) && /^\*+[\w(.-]/.test(source) ? undefined : false,
  },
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
