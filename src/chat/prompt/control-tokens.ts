import type { Vocabulary } from "../../inference/vocabulary.ts";

/** Where a text spells a control token. */
export interface Spelling {
  start: number;
  end: number;
}

/** The spellings of a model's control tokens. Some models have thousands, too many for one regular expression. */
export class ControlTokens {
  private readonly bySpelling = new Map<string, number>();
  private readonly lengths: number[];
  private readonly beginnings: RegExp;

  constructor(vocabulary: Vocabulary) {
    for (let token = 0; token < vocabulary.size; token++) {
      if (vocabulary.isControl(token)) this.bySpelling.set(vocabulary.text([token]), token);
    }
    this.bySpelling.delete("");
    const spellings = [...this.bySpelling.keys()];
    this.lengths = [...new Set(spellings.map(({ length }) => length))].sort((a, b) => b - a);
    const beginnings = new Set(spellings.map((spelling) => RegExp.escape(spelling.slice(0, 3))));
    this.beginnings = new RegExp([...beginnings].join("|") || "(?!)", "g");
  }

  token(spelling: string): number | undefined {
    return this.bySpelling.get(spelling);
  }

  find(text: string): Spelling[] {
    const found: Spelling[] = [];
    for (let match = this.beginnings.exec(text); match; match = this.beginnings.exec(text)) {
      const start = match.index;
      const length = this.lengths.find(
        (each) => start + each <= text.length && this.bySpelling.has(text.slice(start, start + each)),
      );
      if (length) found.push({ start, end: start + length });
      this.beginnings.lastIndex = start + (length ?? 1);
    }
    return found;
  }
}
