/** How a model's predictions compare with a base's over the same tokens. */
export interface Quality {
  /** How many predictions were compared. */
  tokens: number;
  perplexity: number;
  basePerplexity: number;
  /** The mean of KL(base ‖ model), in nats. */
  klDivergence: number;
  maxKlDivergence: number;
  /** The share of predictions, from 0 to 1, in which both rank the same token first. */
  sameTopToken: number;
}

/** Sums up two models' logits, prediction by prediction, in constant memory. A NaN logit makes the figures NaN. */
export class Comparison {
  private count = 0;
  private loss = 0;
  private baseLoss = 0;
  private divergence = 0;
  private maxDivergence = 0;
  private sameTop = 0;

  /** Adds one row of logits from each side for each of `next`, the tokens that really followed. */
  add(logits: Float32Array, baseLogits: Float32Array, next: readonly number[]): void {
    const width = logits.length / next.length;
    if (!Number.isInteger(width) || baseLogits.length !== logits.length) {
      throw new RangeError(`${logits.length} and ${baseLogits.length} logits are not ${next.length} rows each`);
    }
    for (const [row, token] of next.entries()) {
      const range = [row * width, (row + 1) * width] as const;
      this.addRow(distribution(logits.subarray(...range)), distribution(baseLogits.subarray(...range)), token);
    }
  }

  result(): Quality {
    return {
      tokens: this.count,
      perplexity: Math.exp(this.loss / this.count),
      basePerplexity: Math.exp(this.baseLoss / this.count),
      klDivergence: this.divergence / this.count,
      maxKlDivergence: this.maxDivergence,
      sameTopToken: this.sameTop / this.count,
    };
  }

  private addRow(model: Distribution, base: Distribution, next: number): void {
    const divergence = klDivergence(base, model);
    this.count++;
    this.loss -= logProbability(model, next);
    this.baseLoss -= logProbability(base, next);
    this.divergence += divergence;
    this.maxDivergence = Math.max(this.maxDivergence, divergence);
    this.sameTop += Number(model.top === base.top);
  }
}

/** A token's log-probability is its logit less `logTotal`. */
interface Distribution {
  logits: Float32Array;
  logTotal: number;
  top: number;
}

/** Most of a vocabulary has a log-probability below this, and `exp` is what a comparison spends its time on. */
const NEGLIGIBLE = -30;

function distribution(logits: Float32Array): Distribution {
  let [top, highest, total] = [0, Number.NEGATIVE_INFINITY, 0];
  for (let token = 0; token < logits.length; token++) {
    const logit = logits[token] ?? Number.NaN;
    if (logit <= highest) continue;
    top = token;
    highest = logit;
  }
  for (let token = 0; token < logits.length; token++) {
    const relative = (logits[token] ?? Number.NaN) - highest;
    total += relative < NEGLIGIBLE ? 0 : Math.exp(relative);
  }
  return { logits, logTotal: highest + Math.log(total), top };
}

function logProbability({ logits, logTotal }: Distribution, token: number): number {
  return (logits[token] ?? Number.NaN) - logTotal;
}

function klDivergence(truth: Distribution, estimate: Distribution): number {
  let sum = 0;
  for (let token = 0; token < truth.logits.length; token++) {
    const expected = logProbability(truth, token);
    if (expected < NEGLIGIBLE) continue;
    sum += Math.exp(expected) * (expected - logProbability(estimate, token));
  }
  return Math.max(0, sum);
}
