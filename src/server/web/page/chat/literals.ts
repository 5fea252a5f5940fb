// Characters such as `*`, `_` and `\` also occur in arithmetic, paths, patterns and shell commands. These rules treat
// one as Markdown only where it clearly is, since showing a stray mark does less harm than losing a character.
import { type Token, Tokenizer, type TokenizerExtension, type TokenizerObject, type Tokens } from "marked";

/** These writing systems put no spaces between words or around punctuation. */
const UNSPACED = String.raw`\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{scx=Hangul}\p{scx=Thai}\uff00-\uffef`;

const BEFORE_EMPHASIS = new RegExp(
  String.raw`(?:^|[\s\p{Ps}\p{Pi}\p{Pf}\p{Pd}\p{Extended_Pictographic}\ufe0f"':;>~¿¡…→${UNSPACED}])$`,
  "u",
);

const AFTER_EMPHASIS = new RegExp(
  String.raw`^(?:$|[\s\p{Pe}\p{Pi}\p{Pf}\p{Pd}\p{Extended_Pictographic}"'<~…${UNSPACED}]|[.,:;!?](?![a-z\d*]))`,
  "u",
);

/** Whether the marks at the start of `source` can open emphasis. Those in `2*x`, `COUNT(*)` and `"*"` cannot. */
function opensEmphasis(source: string, before: string): boolean {
  const [, next = ""] = /^[*_]{1,9}(.?)/s.exec(source) ?? [];
  if (/[)\]}]/.test(next) || (/["']/.test(next) && before.endsWith(next))) return false;
  // Models write `**either**/**or**`.
  return BEFORE_EMPHASIS.test(before) || (source.startsWith("**") && before.endsWith("*/"));
}

/** Whether the closing marks and the text inside look like emphasis, unlike `*.test.*`, `__init__` or `*a,*b`. */
function closesEmphasis({ raw, text }: Tokens.Em | Tokens.Strong, after: string): boolean {
  if (/^[/.](?:.*[/.])?$/s.test(text) || /^__\w+__$/.test(raw)) return false;
  // Models write `**N**ational`.
  return AFTER_EMPHASIS.test(after) || (raw.startsWith("**") && !/^\d/.test(after));
}

/**
 * Overrides some of marked's rules. A rule returns `false` to let marked decide, and `undefined` to say that there is
 * no such token. A token that is marked `plain` is drawn without emphasis.
 */
export const CAUTIOUS_TOKENIZER: TokenizerObject = {
  // A single tilde means a range or an estimate, so only two of them strike text through.
  del: (source) => (source.startsWith("~~") ? false : undefined),

  // These do not start a quote: `>=` and `>5` are comparisons, and `>>>` is a Python prompt.
  blockquote: (source) => (/^ *(?:>>>|>+[=\d])/.test(source) ? undefined : false),

  // A backslash at the end of a line is kept, as part of a command or a path. Line breaks do not need one here.
  br: (source) => (source.startsWith("\\") ? undefined : false),

  emStrong(source, masked, previous) {
    // `masked` is the whole paragraph, of which `source` is the end.
    const start = masked.length - source.length;
    if (!/^[*_]/.test(source) || !opensEmphasis(source, masked.slice(Math.max(0, start - 2), start))) return undefined;
    const token = Tokenizer.prototype.emStrong.call(this, source, masked, previous);
    if (!token || closesEmphasis(token, source.slice(token.raw.length, token.raw.length + 2))) return token;
    // The token is kept, with its marks as text. If it were refused, marked would parse its contents again, which
    // doubles the time with each level of nesting.
    const mark = literal(token.raw.slice(0, token.type === "em" ? 1 : 2));
    return { ...token, plain: true, tokens: [mark, ...token.tokens, mark] };
  },

  // marked drops the cells of a row that outnumber the header's, as when code in a cell contains `|`. They are joined
  // to the last cell instead.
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

/** Whether a backslash escapes `mark`. It does at the start of a word, and where it closes a pair of escaped marks. */
function escapes(mark: string, earlier: Token[]): boolean {
  if (!"*_`$#<>~|".includes(mark)) return false;
  const isEscaped = (token?: Token) => token?.type === "escape" && token.raw === `\\${mark}` && token.text === mark;
  const previous = earlier.at(-1);
  if (!previous || /[\s(]$/.test(previous.raw) || isEscaped(previous)) return true;
  return isEscaped(earlier.slice(-8).findLast(({ type }) => type === "escape")) && !/[\\:]/.test(previous.raw);
}

/** These extensions keep characters as text where marked would read them as Markdown. */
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
    // Without this rule, `a[i][1]` could be read as a link with the label `1`.
    name: "subscript",
    level: "inline",
    tokenizer: (source, earlier) =>
      /^\[[^[\]]*\]\[/.test(source) && /[\w)\]]$/.test(earlier.at(-1)?.raw ?? "") ? literal("[") : undefined,
  },
  {
    // A line of a crontab, such as `* * * * *`, must not become a horizontal rule or a list.
    name: "schedule",
    level: "block",
    tokenizer(source) {
      const [raw] = /^ *\* \* [\d*]\S* [\d*].*/.exec(source) ?? [];
      return raw ? { type: "paragraph", raw, text: raw, tokens: [literal(raw)] } : undefined;
    },
  },
];
