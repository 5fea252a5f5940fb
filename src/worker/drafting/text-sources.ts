import type { Tip } from "../scheduler/types.ts";
import { bestGuess, Guess, Scorer } from "./guess.ts";
import type { Hindsight, History } from "./history.ts";
import { Repeats } from "./repeats.ts";
import { Tally } from "./tally.ts";
import { TokenIndex } from "./token-index.ts";

/** A prediction starts with as much trust as a repeat of this many tokens. */
const PREDICTED_RUN = 16;

/** A forced token is not certain: a grammar forces only characters, and the model may split them into other tokens. */
const FORCED_PRIOR = 0.9;

/** One request's guesses that take no pass of any model. */
export class TextSources {
  /** What the request's prediction had to offer at the latest guess. */
  predicted?: Guess;
  private readonly prediction?: Repeats;
  private readonly repeats: Repeats[];
  private readonly forced = new Tally(FORCED_PRIOR);
  private readonly scorer: Scorer;

  constructor({ request, tokens }: Tip, history: History, hindsight: Hindsight) {
    const own = new TokenIndex(tokens);
    this.repeats = [new Repeats(tokens, (length) => own.find(tokens, length, length))];
    if (hindsight.lengths.size > 0) {
      this.repeats.push(new Repeats(tokens, (length) => history.find(hindsight, tokens, length)));
    }
    this.scorer = new Scorer(tokens);
    if (!request.prediction) return;
    const index = new TokenIndex(request.prediction);
    const start = { text: index.text, at: 0, run: PREDICTED_RUN, length: request.tokens.length };
    this.prediction = new Repeats(tokens, (length) => index.find(tokens, length), start);
  }

  /** `forced` is what the request's grammar leaves no choice about. */
  guess(most: number, forced: number[]): Guess {
    this.scorer.score();
    const certain = new Guess();
    forced.slice(0, most).forEach((token, depth) => {
      certain.add(token, this.forced.rate);
      this.scorer.expect(depth, token, this.forced);
    });
    this.predicted = this.prediction?.guess(most);
    const repeated = [this.predicted, ...this.repeats.map((repeats) => repeats.guess(most))];
    const allowed = repeated.filter((guess) => forced.length === 0 || guess?.tokens[0] === forced[0]);
    return bestGuess([certain, ...allowed]);
  }
}
