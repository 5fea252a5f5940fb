/** How many observations a prior is worth. */
const PRIOR_WEIGHT = 4;

/** How often a kind of guess has lately come true. */
export class Tally {
  private hits = 0;
  private tries = 0;

  /** An observation has lost most of its weight after `memory` more. */
  constructor(
    private readonly prior: number,
    private readonly memory = 50,
  ) {}

  get rate(): number {
    return (this.hits + PRIOR_WEIGHT * this.prior) / (this.tries + PRIOR_WEIGHT);
  }

  add(hit: boolean): void {
    this.fade(1);
    this.tries++;
    this.hits += Number(hit);
  }

  /** Lowers the weight of the past by as much as so many new observations would. */
  fade(observations: number): void {
    const kept = (1 - 1 / this.memory) ** observations;
    this.hits *= kept;
    this.tries *= kept;
  }
}
