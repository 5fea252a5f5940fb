/** The shortest repeat that can be found. */
const NGRAM = 3;

/** Repeats are not told apart beyond this length. */
export const LONGEST_RUN = 32;

const TABLE_BITS = 16;

/** Of the places where an n-gram stands, this many are compared, the latest first. */
const MOST_PLACES = 32;

/** A place in a text. The `run` tokens before it are the same as a sequence's latest. */
export interface Match {
  text: readonly number[];
  at: number;
  run: number;
}

/** Finds where a sequence's latest tokens stand in a text that only grows. */
export class TokenIndex {
  /** For each hash of an n-gram, the latest place that follows one. */
  private readonly latest = new Int32Array(2 ** TABLE_BITS);
  /** For each place, the one before it with the same hash. */
  private readonly earlier: number[] = Array(NGRAM).fill(0);

  constructor(readonly text: readonly number[]) {}

  /**
   * Takes the first `length` of `tokens`, and finds the place before `end` where the text matches most of their last
   * ones.
   */
  find(tokens: readonly number[], length: number, end = this.text.length): Match | undefined {
    const { text } = this;
    this.extend(end);
    let best: Match | undefined;
    let at = length < NGRAM ? 0 : (this.latest[hashBefore(tokens, length)] ?? 0);
    while (at >= end && at > 0) at = this.earlier[at] ?? 0;
    for (let left = MOST_PLACES; at > 0 && left > 0 && best?.run !== LONGEST_RUN; left--) {
      const most = Math.min(LONGEST_RUN, at, length);
      let run = 0;
      while (run < most && text[at - 1 - run] === tokens[length - 1 - run]) run++;
      if (run > (best?.run ?? NGRAM - 1)) best = { text, at, run };
      at = this.earlier[at] ?? 0;
    }
    return best;
  }

  private extend(end: number): void {
    for (let at = this.earlier.length; at < end; at++) {
      const hash = hashBefore(this.text, at);
      this.earlier.push(this.latest[hash] ?? 0);
      this.latest[hash] = at;
    }
  }
}

export function hashOf(tokens: readonly number[], start: number, end: number): number {
  let hash = 0;
  for (let at = start; at < end; at++) hash = Math.imul(hash ^ (hash >>> 15) ^ (tokens[at] ?? 0), 0x9e3779b1);
  return hash;
}

function hashBefore(tokens: readonly number[], end: number): number {
  return hashOf(tokens, end - NGRAM, end) >>> (32 - TABLE_BITS);
}
