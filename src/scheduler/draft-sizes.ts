/** The time of a step against its tokens, as `[tokens, time]` in rising order. Only ratios matter. */
export type StepCosts = readonly (readonly number[])[];

/** Drafts must promise this much more speed than none, since the chances and costs are both estimates. */
const LEAST_GAIN = 1.05;

/** The cost of a step of `tokens`, on the line through the two nearest points. */
export function stepCost(costs: StepCosts, tokens: number): number {
  const next = costs.findIndex(([size = 0]) => size >= tokens);
  const upper = Math.max(1, next < 0 ? costs.length - 1 : next);
  const [lowSize = 0, lowCost = 0] = costs[upper - 1] ?? [];
  const [highSize = 1, highCost = 1] = costs[upper] ?? [];
  return lowCost + ((highCost - lowCost) * (tokens - lowSize)) / (highSize - lowSize);
}

/**
 * How much of each draft to verify for the most tokens in a given time. `chances[s][i]` is the chance that draft `s`
 * is accepted up to and including its token `i`, so each list falls.
 */
export function draftSizes(chances: readonly number[][], budget: number, cost: (tokens: number) => number): number[] {
  const likeliest = chances
    .flatMap((list, draft) => list.map((chance) => ({ draft, chance })))
    .sort((a, b) => b.chance - a.chance)
    .slice(0, Math.max(0, budget));
  let expected = chances.length;
  let best = { count: 0, speed: (LEAST_GAIN * expected) / cost(chances.length) };
  likeliest.forEach(({ chance }, index) => {
    expected += chance;
    const speed = expected / cost(chances.length + index + 1);
    if (speed > best.speed) best = { count: index + 1, speed };
  });
  const chosen = likeliest.slice(0, best.count);
  return chances.map((_, draft) => chosen.filter((each) => each.draft === draft).length);
}
