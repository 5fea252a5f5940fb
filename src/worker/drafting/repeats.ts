import { Guess } from "./guess.ts";
import { Tally } from "./tally.ts";
import { LONGEST_RUN, type Match } from "./token-index.ts";

/** Before any evidence, the chance that a repeat of at least `run` tokens goes on for one more. */
const PRIORS = [
  { run: 32, chance: 0.95 },
  { run: 16, chance: 0.9 },
  { run: 9, chance: 0.8 },
  { run: 6, chance: 0.65 },
  { run: 4, chance: 0.45 },
  { run: 0, chance: 0.3 },
];

/** An edit breaks off a copy of at least `run` tokens, writes up to `written` others, and skips up to `skipped`. */
const EDIT = { run: 9, written: 12, skipped: 12, chance: 0.8 };

/** A guess stops at this chance, since a less likely token is never worth verifying. */
const LEAST_CHANCE = 0.05;

/** Finds a sequence's latest tokens in some text, and guesses that the sequence will continue as that text does. */
export class Repeats {
  private readonly fresh = PRIORS.map(({ run, chance }) => ({ run, tally: new Tally(chance) }));
  private readonly resumed = PRIORS.map(({ run, chance }) => ({
    run,
    tally: new Tally(Math.max(chance, EDIT.chance)),
  }));
  private seen: number;
  private match?: Match;
  /** Where the latest copy broke off, and how long the sequence was then. */
  private broken?: Match & { length: number };
  private isResumed = false;

  /** `find` gives the best match for the first `length` of `tokens`. `start`, if given, is the first match. */
  constructor(
    private readonly tokens: readonly number[],
    private readonly find: (length: number) => Match | undefined,
    start?: Match & { length: number },
  ) {
    this.seen = start?.length ?? tokens.length;
    this.match = start ?? find(this.seen);
  }

  guess(most: number): Guess {
    while (this.seen < this.tokens.length) this.observe();
    const guess = new Guess();
    if (!this.match) return guess;
    const { text, at, run } = this.match;
    for (let index = 0; index < most && guess.chance > LEAST_CHANCE; index++) {
      // A repeat that overlaps itself runs on into the guess.
      const token = text[at + index] ?? (text === this.tokens ? guess.tokens[at + index - text.length] : undefined);
      if (token === undefined || token < 0) break;
      guess.add(token, this.tallyAt(run + index)?.rate ?? 0);
    }
    return guess;
  }

  private observe(): void {
    const { match } = this;
    const hit = match !== undefined && match.text[match.at] === this.tokens[this.seen];
    if (match) this.tallyAt(match.run)?.add(hit);
    if (match && !hit && (match.run >= EDIT.run || (this.isResumed && match.run > 2))) {
      this.broken = { ...match, length: this.seen };
    }
    this.seen++;
    this.match = hit ? { ...match, at: match.at + 1, run: match.run + 1 } : this.resume();
    if (!hit) this.isResumed = this.match !== undefined;
    const run = this.match?.run ?? 0;
    const found = run < LONGEST_RUN ? this.find(this.seen) : undefined;
    // A copy that has resumed after an edit is better evidence than a few tokens that match elsewhere.
    if (!found || found.run <= run + (this.isResumed ? EDIT.run : 0)) return;
    this.match = found;
    this.isResumed = false;
  }

  /** Finds where a copy resumes after an edit, by looking for the sequence's latest token just after the break. */
  private resume(): Match | undefined {
    if (!this.broken || this.seen - this.broken.length > EDIT.written) return undefined;
    const { text, at } = this.broken;
    const end = Math.min(at + EDIT.skipped, text === this.tokens ? this.seen - 1 : text.length);
    const skipped = text.slice(at, end).indexOf(this.tokens[this.seen - 1] ?? -1);
    return skipped < 0 ? undefined : { text, at: at + skipped + 1, run: 1 };
  }

  private tallyAt(run: number): Tally | undefined {
    return (this.isResumed ? this.resumed : this.fresh).find((each) => run >= each.run)?.tally;
  }
}
