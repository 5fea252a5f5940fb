import { draftSizes } from "./draft-sizes.ts";
import type { Drafter } from "./drafts.ts";
import type { Sequence } from "./sequence.ts";

const NGRAM = 3;
const TABLE_BITS = 16;

/** Before any evidence, the chance that a repeat of at least `run` tokens goes on for one more. */
const PRIORS = [
  { run: 32, chance: 0.95 },
  { run: 16, chance: 0.9 },
  { run: 9, chance: 0.8 },
  { run: 6, chance: 0.65 },
  { run: 4, chance: 0.45 },
  { run: 0, chance: 0.3 },
];
const LONGEST_RUN = 32;

/** How many observations a prior is worth. */
const PRIOR_WEIGHT = 4;

/** Drafts by finding where a sequence's latest tokens stood before, and proposing what followed them there. */
export class NgramDrafter implements Drafter {
  private readonly repeats = new WeakMap<Sequence, Repeats>();

  constructor(
    private readonly maxTokens: number,
    private readonly cost: (tokens: number) => number,
  ) {}

  propose(decoding: readonly Sequence[], budget: number): number[][] {
    const guesses = decoding.map((sequence) => {
      const repeats = this.repeats.get(sequence) ?? new Repeats(sequence.tokens);
      this.repeats.set(sequence, repeats);
      return repeats.guess(Math.min(this.maxTokens, sequence.room - 1));
    });
    const sizes = draftSizes(
      guesses.map(({ chances }) => chances),
      budget,
      this.cost,
    );
    return guesses.map(({ tokens }, index) => tokens.slice(0, sizes[index]));
  }
}

/** One sequence's n-grams. It checks each guess against the token that came, drafted or not, so learning is free. */
class Repeats {
  /** For each n-gram's hash, the length of the sequence when it last ended in that n-gram. */
  private readonly table = new Int32Array(2 ** TABLE_BITS);
  private readonly tallies = PRIORS.map(({ run, chance }) => ({
    run,
    hits: chance * PRIOR_WEIGHT,
    tries: PRIOR_WEIGHT,
  }));
  private seen: number;
  /** The index of the token that is expected next, or 0; and how many tokens before it have repeated. */
  private source = 0;
  private run = 0;

  constructor(private readonly tokens: readonly number[]) {
    for (let length = NGRAM; length < tokens.length; length++) this.table[this.hash(length)] = length;
    this.seen = tokens.length - 1;
  }

  guess(most: number): { tokens: number[]; chances: number[] } {
    while (this.seen < this.tokens.length) this.observe();
    const guess = { tokens: [] as number[], chances: [] as number[] };
    for (let index = 0, chance = 1; this.source > 0 && index < most; index++) {
      // A repeat that overlaps itself runs on into the guess.
      const token = this.tokens[this.source + index] ?? guess.tokens[this.source + index - this.seen];
      const tally = this.tally(this.run + index);
      if (token === undefined || token < 0 || !tally) break;
      chance *= tally.hits / tally.tries;
      guess.tokens.push(token);
      guess.chances.push(chance);
    }
    return guess;
  }

  private observe(): void {
    const tally = this.source > 0 ? this.tally(this.run) : undefined;
    const hit = tally !== undefined && this.tokens[this.source] === this.tokens[this.seen];
    if (tally) {
      tally.tries++;
      tally.hits += Number(hit);
    }
    const hash = this.hash(++this.seen);
    this.source = hit ? this.source + 1 : (this.table[hash] ?? 0);
    this.run = hit ? this.run + 1 : this.repeatedBefore(this.source);
    if (this.run < NGRAM) this.source = 0;
    this.table[hash] = this.seen;
  }

  private repeatedBefore(index: number): number {
    let run = 0;
    while (run < Math.min(index, LONGEST_RUN) && this.tokens[index - 1 - run] === this.tokens[this.seen - 1 - run])
      run++;
    return run;
  }

  private tally(run: number) {
    return this.tallies.find((tally) => run >= tally.run);
  }

  private hash(length: number): number {
    let hash = 0;
    for (let back = 1; back <= NGRAM; back++) hash = Math.imul(hash ^ (this.tokens[length - back] ?? 0), 0x9e3779b1);
    return hash >>> (32 - TABLE_BITS);
  }
}
