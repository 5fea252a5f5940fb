// Markdown's marks are also the signs of arithmetic, paths, patterns and shells. These rules take one for a mark only
// where it plainly is one, since a mark that shows costs less than a sign that is lost.
import { type Token, Tokenizer, type TokenizerExtension, type TokenizerObject, type Tokens } from "marked";

/** Scripts that put no spaces between words or around their punctuation. */
const UNSPACED = String.raw`\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Hangul}\p{scx=Thai}\uff00-\uffef`;

const BEFORE_EMPHASIS = new RegExp(
  String.raw`(?:^|[\s\p{Ps}\p{Pi}\p{Pf}\p{Pd}\p{Extended_Pictographic}\ufe0f"':;>~¿¡…→${UNSPACED}])$`,
  "u",
);

const AFTER_EMPHASIS = new RegExp(
  String.raw`^(?:$|[\s\p{Pe}\p{Pi}\p{Pf}\p{Pd}\p{Extended_Pictographic}"'<~…${UNSPACED}]|[.,:;!?](?![a-z\d*]))`,
  "u",
);

/** Whether the marks at the start of `source` stand where prose has them, unlike those of `2*x`, `COUNT(*)` or `"*"`. */
function opensEmphasis(source: string, before: string): boolean {
  const [, next = ""] = /^[*_]{1,9}(.?)/s.exec(source) ?? [];
  if (/[)\]}]/.test(next) || (/["']/.test(next) && before.endsWith(next))) return false;
  // Models write `**either**/**or**`.
  return BEFORE_EMPHASIS.test(before) || (source.startsWith("**") && before.endsWith("*/"));
}

/** The same for the closing marks and what they enclose, unlike those of `*.test.*`, `__init__` or `*a,*b`. */
function closesEmphasis({ raw, text }: Tokens.Em | Tokens.Strong, after: string): boolean {
  if (/^[/.](?:.*[/.])?$/s.test(text) || /^__\w+__$/.test(raw)) return false;
  // Models write `**N**ational`.
  return AFTER_EMPHASIS.test(after) || (raw.startsWith("**") && !/^\d/.test(after));
}

/** `false` leaves a token to marked, and `undefined` says that there is none. A `plain` one is drawn as its text. */
export const CAUTIOUS_TOKENIZER: TokenizerObject = {
  // One tilde is a range or an estimate.
  del: (source) => (source.startsWith("~~") ? false : undefined),

  // `>=` compares and `>>>` prompts.
  blockquote: (source) => (/^ *(?:>>>|>+[=\d])/.test(source) ? undefined : false),

  // A backslash at a line's end is a shell's or a path's, since every line break is kept without one.
  br: (source) => (source.startsWith("\\") ? undefined : false),

  emStrong(source, masked, previous) {
    // `masked` is the whole paragraph, of which `source` is the end.
    const start = masked.length - source.length;
    if (!/^[*_]/.test(source) || !opensEmphasis(source, masked.slice(Math.max(0, start - 2), start))) return undefined;
    const token = Tokenizer.prototype.emStrong.call(this, source, masked, previous);
    if (!token || closesEmphasis(token, source.slice(token.raw.length, token.raw.length + 2))) return token;
    // Refusing it now would have its inside read twice, which doubles the time with each level of nesting.
    const mark = literal(token.raw.slice(0, token.type === "em" ? 1 : 2));
    return { ...token, plain: true, tokens: [mark, ...token.tokens, mark] };
  },

  // marked drops the cells of a row that outnumber the header's, as when code in one holds a bar.
  table(source) {
    const table = Tokenizer.prototype.table.call(this, source);
    const lines = table?.raw.split("\n").slice(2) ?? [];
    for (const [index, row] of table?.rows.entries() ?? []) {
      const cells = lines[index]?.replace(/^\s*\||(?<!\\)\|\s*$/g, "").split(/(?<=(?<!\\)(?:\\\\)*)\|/) ?? [];
      const last = row.at(-1);
      if (!last || cells.length <= row.length) continue;
      last.text = cells
        .slice(row.length - 1)
        .join("|")
        .trim();
      last.tokens = this.lexer.inline(last.text);
    }
    return table;
  },
};

function literal(raw: string): Tokens.Escape {
  return { type: "escape", raw, text: raw };
}

/** Whether a backslash before `mark` protects it: at a word's start, or where it closes what such a one opened. */
function escapes(mark: string, earlier: Token[]): boolean {
  if (!"*_`$#<>~|".includes(mark)) return false;
  const isEscaped = (token?: Token) => token?.type === "escape" && token.raw === `\\${mark}` && token.text === mark;
  const previous = earlier.at(-1);
  if (!previous || /[\s(]$/.test(previous.raw) || isEscaped(previous)) return true;
  return isEscaped(earlier.slice(-8).findLast(({ type }) => type === "escape")) && !/[\\:]/.test(previous.raw);
}

/** Signs that marked would take for the start of something. */
export const LITERALS: TokenizerExtension[] = [
  {
    name: "backslash",
    level: "inline",
    tokenizer(source, earlier) {
      const [raw, mark = ""] = /^\\([!-/:-@[-`{-~])/.exec(source) ?? [];
      return raw && !escapes(mark, earlier) ? literal(raw) : undefined;
    },
  },
  {
    // In `a[i][1]`, the `[1]` may also be a link's label.
    name: "subscript",
    level: "inline",
    tokenizer: (source, earlier) =>
      /^\[[^[\]]*\]\[/.test(source) && /[\w)\]]$/.test(earlier.at(-1)?.raw ?? "") ? literal("[") : undefined,
  },
  {
    // A line of a crontab is no rule and no list.
    name: "schedule",
    level: "block",
    tokenizer(source) {
      const [raw] = /^ *\* \* [\d*]\S* [\d*].*/.exec(source) ?? [];
      return raw ? { type: "paragraph", raw, text: raw, tokens: [literal(raw)] } : undefined;
    },
  },
];
