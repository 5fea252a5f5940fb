/** The time of a step against its tokens, as `[tokens, time]` in rising order. Only ratios matter. */
export type StepCosts = readonly (readonly number[])[];

export interface Costs {
  steps: StepCosts;
  /** The time of a drafting model's pass, as a fraction of the main model's step over as many tokens. */
  drafterShare: number;
}

/** The cost of a step of `tokens`, on the line through the two nearest points. */
export function stepCost(costs: StepCosts, tokens: number): number {
  const next = costs.findIndex(([size = 0]) => size >= tokens);
  const upper = Math.max(1, next < 0 ? costs.length - 1 : next);
  const [lowSize = 0, lowCost = 0] = costs[upper - 1] ?? [];
  const [highSize = 1, highCost = 1] = costs[upper] ?? [];
  return lowCost + ((highCost - lowCost) * (tokens - lowSize)) / (highSize - lowSize);
}

/**
 * The cost of a step to its replies, as a function of their draft tokens. A prompt in the batch would be computed
 * anyway, so its cost is left out.
 */
export function replyCost(costs: StepCosts, replies: number, promptTokens: number): (drafted: number) => number {
  const undrafted = replies + promptTokens;
  const offset = stepCost(costs, replies) - stepCost(costs, undrafted);
  return (drafted) => offset + stepCost(costs, undrafted + drafted);
}
