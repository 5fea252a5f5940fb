import type { Tip } from "../scheduler/types.ts";
import { Guess, Scorer } from "./guess.ts";
import { Tally } from "./tally.ts";

/** Where a draft starts: the token that a slot is about to compute. */
export interface DraftStart {
  slot: number;
  position: number;
  token: number;
}

export interface DraftRequest extends DraftStart {
  most: number;
  /** The sequence so far. An MTP head uses it to decide whether a part of its vocabulary is enough. */
  tokens?: readonly number[];
}

/** A model that drafts for another. */
export type DraftingModel = {
  readonly maxTokens: number;
  canDraft(slot: number, position: number): boolean;
} & (
  | {
      /** It makes a pass for each token, and the caller can stop it after any pass. */
      works: "stepwise";
      minConfidence: number;
      next(starts: DraftStart[]): { token: number; confidence: number }[];
    }
  | {
      /** It makes a whole draft in one call: with a pass for each token if `chained`, and otherwise in one pass. */
      works: "chained" | "block";
      propose(starts: DraftRequest[]): number[][];
    }
);

/** Tokens deeper in a draft than this share a tally. */
const DEEPEST = 3;

/** The lower bounds of the confidences that share a tally, each with its chance before any evidence. */
const CONFIDENCES = [
  { least: 0.95, chance: 0.95 },
  { least: 0.8, chance: 0.85 },
  { least: 0.6, chance: 0.7 },
  { least: 0.35, chance: 0.5 },
  { least: 0, chance: 0.25 },
];

/**
 * Each step fades the tallies by this fraction of an observation, so that a drafter that was paused is tried again in
 * time.
 */
const FADING = 0.2;

/** How well the drafting model does on one request. */
export class ModelSource {
  private readonly byDepth: Tally[];
  private readonly byConfidence = CONFIDENCES.map(({ least, chance }) => ({ least, tally: new Tally(chance) }));
  private readonly scorer: Scorer;

  /** It starts out expecting `rate`, and adds what it learns to `overall`. */
  constructor(
    { tokens }: Tip,
    rate: number,
    private readonly overall: Tally,
  ) {
    this.byDepth = Array.from({ length: DEEPEST + 1 }, () => new Tally(rate));
    this.scorer = new Scorer(tokens);
  }

  /** The chances of a draft that has yet to be made. It is called once a step. */
  outlook(most: number): number[] {
    this.scorer.score();
    for (const tally of [...this.byDepth, this.overall]) tally.fade(FADING);
    const guess = new Guess();
    while (guess.tokens.length < most) guess.add(0, this.rateAt(guess.tokens.length));
    return guess.chances;
  }

  rateAt(depth: number): number {
    // A token is seldom likelier than the one before it, and the deeper ones are seen less often.
    return Math.min(...this.byDepth.slice(0, depth + 1).map(({ rate }, at) => (at < depth ? Math.sqrt(rate) : rate)));
  }

  /** Adds a token that the model has drafted to its guess. */
  extend(guess: Guess, token: number, confidence?: number): void {
    const depth = guess.tokens.length;
    const sure = this.byConfidence.find(({ least }) => confidence !== undefined && confidence >= least)?.tally;
    const tallies = [this.byDepth[Math.min(depth, DEEPEST)], sure, depth === 0 ? this.overall : undefined];
    this.scorer.expect(depth, token, ...tallies.filter((tally) => tally !== undefined));
    guess.add(token, sure?.rate ?? this.rateAt(depth));
  }
}
