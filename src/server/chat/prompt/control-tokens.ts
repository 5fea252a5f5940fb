import type { Vocabulary } from "../../../common/inference/vocabulary.ts";

/** Where a text spells a control token. */
export interface Spelling {
  start: number;
  end: number;
}

/** Finds the places where a text spells one of a model's control tokens. */
export class ControlTokens {
  private readonly bySpelling = new Map<string, number>();
  private readonly shapes: RegExp;

  constructor(vocabulary: Vocabulary) {
    for (const token of vocabulary.tokensWhere((each) => vocabulary.isControl(each))) {
      this.bySpelling.set(vocabulary.text([token]), token);
    }
    this.bySpelling.delete("");
    // Some models have thousands of control tokens that differ only in a number. To keep the search quick, the pattern
    // matches any digit there, and `find` checks each match.
    const longestFirst = [...this.bySpelling.keys()].sort((a, b) => b.length - a.length);
    const shapes = new Set(longestFirst.map((spelling) => spelling.split(/\d/).map(RegExp.escape).join("\\d")));
    this.shapes = new RegExp([...shapes].join("|") || "(?!)", "g");
  }

  token(spelling: string): number | undefined {
    return this.bySpelling.get(spelling);
  }

  find(text: string): Spelling[] {
    const found: Spelling[] = [];
    for (let match = this.shapes.exec(text); match; match = this.shapes.exec(text)) {
      let { length } = match[0];
      while (length > 0 && !this.bySpelling.has(match[0].slice(0, length))) length--;
      if (length > 0) found.push({ start: match.index, end: match.index + length });
      this.shapes.lastIndex = match.index + Math.max(length, 1);
    }
    return found;
  }
}
