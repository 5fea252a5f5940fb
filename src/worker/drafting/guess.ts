import type { Tally } from "./tally.ts";

/** Tokens that may come next. `chances[i]` is the chance that they do, up to and including token `i`. */
export class Guess {
  readonly tokens: number[] = [];
  readonly chances: number[] = [];

  /** The chance that the whole guess comes true. */
  get chance(): number {
    return this.chances.at(-1) ?? 1;
  }

  /** How many of its tokens are expected to come. */
  get worth(): number {
    return this.chances.reduce((sum, chance) => sum + chance, 0);
  }

  /** `rate` is the token's chance once those before it have come. */
  add(token: number, rate: number): this {
    this.chances.push(this.chance * rate);
    this.tokens.push(token);
    return this;
  }
}

/** The guess with the most expected tokens, or the first of several equally good ones. */
export function bestGuess(guesses: (Guess | undefined)[]): Guess {
  return guesses.reduce<Guess>((best, guess) => (guess && guess.worth > best.worth ? guess : best), new Guess());
}

/**
 * Compares guesses with the tokens that the reply then gets. A guess need not be used as a draft, so learning costs no
 * step.
 */
export class Scorer {
  private expected: { at: number; token: number; tallies: Tally[] }[] = [];

  constructor(private readonly tokens: readonly number[]) {}

  /** Notes the token at `depth` of a guess that starts at the sequence's present end. */
  expect(depth: number, token: number, ...tallies: Tally[]): void {
    if (depth === 0) this.expected = [];
    this.expected.push({ at: this.tokens.length + depth, token, tallies });
  }

  /** Counts the tokens that have come, up to the first that was guessed wrongly. */
  score(): void {
    for (let [next] = this.expected; next && next.at < this.tokens.length; [next] = this.expected) {
      const hit = this.tokens[next.at] === next.token;
      for (const tally of next.tallies) tally.add(hit);
      this.expected = hit ? this.expected.slice(1) : [];
    }
  }
}
