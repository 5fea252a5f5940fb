import { Marked, type Token, type TokenizerExtension } from "marked";
import { CAUTIOUS_TOKENIZER, LITERALS } from "./literals.ts";

/**
 * Matches TeX after `$$`, `\[`, `\(` or `$`. Single dollars count only if there is no space just inside them, and they
 * do not look like prices or shell variables.
 */
const FORMULA =
  /^(?:\$\$([^$]{1,4000})\$\$|\\\[(.{1,4000}?)\\\]|\\\((.{1,4000}?)\\\)|\$(?!\s)([^$\n`]{1,400})(?<!\s)\$(?![\w{]|(?<=[/:=]\$)|(?<=[)}]\$)\())/s;

const inlineFormula: TokenizerExtension = {
  name: "formula",
  level: "inline",
  start: (source) => source.match(/\$|\\[[(]/)?.index,
  tokenizer(source, earlier) {
    // Here the brackets belong to a path or a regular expression, as in `s/\(a\)/b/`.
    if (source.startsWith("\\") && /(?:[/^]|\\\w*)$/.test(earlier.at(-1)?.raw.slice(-100) ?? "")) return undefined;
    const [raw, dollars, brackets, parentheses, dollar] = FORMULA.exec(source) ?? [];
    const display = dollars ?? brackets;
    return raw
      ? { type: "formula", raw, text: display ?? parentheses ?? dollar, display: display !== undefined }
      : undefined;
  },
};

/** A formula on its own lines is read as a block, so that none of them is taken for a list or a heading. */
const blockFormula: TokenizerExtension = {
  name: "formula",
  level: "block",
  tokenizer(source) {
    const [raw, dollars, brackets] =
      /^ *(?:\$\$\n([^$]{1,4000})\$\$|\\\[\n(.{1,4000}?)\\\]) *(?:\n|$)/s.exec(source) ?? [];
    return raw ? { type: "formula", raw, text: dollars ?? brackets, display: true } : undefined;
  },
};

/** The order of the extensions matters: marked tries the last one first. */
const marked = new Marked({
  gfm: true,
  breaks: true,
  extensions: [...LITERALS, blockFormula, inlineFormula],
  tokenizer: CAUTIOUS_TOKENIZER,
});

/**
 * Splits a reply into Markdown blocks. A model that is stuck in a loop can nest quotes or lists deeply enough to
 * overflow the stack, so such a reply is shown as plain text.
 */
export function blocksOf(text: string): Token[] {
  const asText = [{ type: "code", raw: text, text }];
  if (/^(?:[ \t]*(?:>|[-*+] |\d+[.)] )){50}/m.test(text)) return asText;
  try {
    return marked.lexer(text);
  } catch {
    return asText;
  }
}
