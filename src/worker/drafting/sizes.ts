/** Drafts must promise this much more speed than none, since the chances and costs are both estimates. */
const LEAST_GAIN = 1.05;

export interface Sizes {
  /** How much of each draft to verify. */
  lengths: number[];
  /** The tokens that the step is expected to give, over its cost. */
  speed: number;
}

/**
 * Sizes drafts for the most tokens in a given time. `chances[s][i]` is the chance that draft `s` is accepted up to and
 * including its token `i`, so each list falls. `cost` is a step's with so many draft tokens, of which `budget` fit.
 */
type Sizer = (chances: readonly number[][], budget: number, cost: (drafted: number) => number) => Sizes;

/** Takes the likeliest tokens, whichever drafts they are in. */
export const likeliestSizes: Sizer = (chances, budget, cost) => {
  const likeliest = chances
    .flatMap((list, draft) => list.map((chance) => ({ draft, chance })))
    .sort((a, b) => b.chance - a.chance)
    .slice(0, budget);
  const gains = likeliest.map(({ chance }) => chance);
  const { count, speed } = bestCount(chances.length, gains, cost);
  const chosen = likeliest.slice(0, count);
  return { lengths: chances.map((_, draft) => chosen.filter((each) => each.draft === draft).length), speed };
};

/** Gives all drafts one length. llama.cpp runs a recurrent model once for each length in a batch. */
export const equalSizes: Sizer = (chances, budget, cost) => {
  const longest = Math.min(Math.max(...chances.map(({ length }) => length)), Math.floor(budget / chances.length));
  const gains = Array.from({ length: longest }, (_, at) => chances.reduce((sum, list) => sum + (list[at] ?? 0), 0));
  const { count, speed } = bestCount(chances.length, gains, (length) => cost(length * chances.length));
  return { lengths: chances.map(() => count), speed };
};

function bestCount(certain: number, gains: number[], cost: (count: number) => number) {
  let expected = certain;
  let best = { count: 0, speed: (LEAST_GAIN * expected) / cost(0) };
  gains.forEach((gain, index) => {
    expected += gain;
    const speed = expected / cost(index + 1);
    if (speed > best.speed) best = { count: index + 1, speed };
  });
  return best;
}
