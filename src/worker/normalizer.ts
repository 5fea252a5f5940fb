import type { PromptPart } from "../common/inference/generation.ts";
import type { Vocabulary } from "../common/inference/vocabulary.ts";
import type { Normalization } from "../models/normalization.ts";

/** What BERT deletes: control, format and private characters, but not tabs and line ends. */
const UNPRINTABLE = /(?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\ufffd]/gu;

/** BERT cuts words at white space, punctuation and Chinese characters, and gives up on one of over 100 letters. */
const OVERLONG_WORD =
  /[^\s\p{P}$+<=>^`|~\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\u{20000}-\u{2ceaf}\u{2f800}-\u{2fa1f}]{101,}/gu;

/** A syllable of Linear B. No WordPiece vocabulary has it, so it becomes the unknown token. */
const UNKNOWN_WORD = "\u{10000}";

const FORMS = {
  nfc: (text) => inForm(text, "NFC"),
  bert: (text) => text.replace(UNPRINTABLE, "").replace(OVERLONG_WORD, UNKNOWN_WORD),
  // Only marks that take no space are accents. The others are vowels, as in Hindi.
  "bert without accents": (text): string => FORMS.bert(inForm(text, "NFD").replace(/\p{Mn}/gu, "")),
} satisfies Record<NonNullable<Normalization["form"]>, (text: string) => string>;

/** Prepares a prompt's texts for llama.cpp's tokenizer, so that they get the tokens that the model was trained on. */
export class Normalizer {
  private readonly form: (text: string) => string;
  private added?: AddedTokens;

  /** `vocabulary` is called only if a text needs it, since it copies every token. */
  constructor(
    private readonly rules: Normalization,
    private readonly vocabulary: () => Vocabulary,
  ) {
    this.form = rules.form ? FORMS[rules.form] : (text) => text;
  }

  apply(parts: PromptPart[]): PromptPart[] {
    const { prefix, strips } = this.rules;
    const isNormal = (part: PromptPart) => part.kind !== "text" || this.form(part.text) === part.text;
    if (!prefix && strips.before.length + strips.after.length === 0 && parts.every(isNormal)) return parts;

    this.added ??= addedTokens(this.vocabulary(), this.rules);
    const { all, ordinary, stripBefore, stripAfter } = this.added;
    // Added tokens are found first and stay as they are. They land at the odd places of each list.
    const split = parts.map((part) => (part.kind === "text" ? part.text.split(part.special ? all : ordinary) : []));
    return parts.map((part, index) => {
      if (part.kind !== "text") return part;
      const [previous = [], own = [], next = []] = [split[index - 1], split[index], split[index + 1]];
      const pieces = own.map((piece, at) => {
        if (at % 2 === 1) return piece;
        const before = own[at - 1] ?? (previous.at(-1) === "" ? previous.at(-2) : undefined);
        const after = own[at + 1] ?? (next[0] === "" ? next[1] : undefined);
        const started = stripAfter.has(before) ? piece.trimStart() : piece;
        const text = this.form(stripBefore.has(after) ? started.trimEnd() : started);
        const prefixed = prefix === "always" || (prefix === "first" && index + at === 0);
        return prefixed && /^[^ ▁]/.test(text) ? ` ${text}` : text;
      });
      return { ...part, text: pieces.join("") };
    });
  }
}

type AddedTokens = ReturnType<typeof addedTokens>;

function addedTokens(vocabulary: Vocabulary, { strips }: Normalization) {
  const spellings = (tokens: number[]) => tokens.map((token) => vocabulary.text([token])).filter(Boolean);
  function pattern(wanted: (token: number) => boolean): RegExp {
    const longestFirst = spellings(vocabulary.tokensWhere(wanted)).sort((a, b) => b.length - a.length);
    return new RegExp(`(${longestFirst.map(RegExp.escape).join("|") || "(?!)"})`);
  }
  return {
    all: pattern((token) => vocabulary.isAdded(token)),
    ordinary: pattern((token) => vocabulary.isUserDefined(token)),
    stripBefore: new Set<string | undefined>(spellings(strips.before)),
    stripAfter: new Set<string | undefined>(spellings(strips.after)),
  };
}

/** Sorting a run of marks takes quadratic time, so a run far longer than any script's is normalized in pieces. */
function inForm(text: string, form: "NFC" | "NFD"): string {
  return text
    .split(/(\p{M}{256})/u)
    .map((piece) => piece.normalize(form))
    .join("");
}
