import type { Shape } from "../../common/inference/shapes.ts";
import type { Manifest } from "./manifest.ts";
import type { ShapeRunner } from "./shape-runner.ts";
import type { WarmTask } from "./warmer.ts";

export const STEP_COSTS = "step costs";

/** The quickest of this many runs counts, since the first also builds the graph. */
const RUNS = 4;

/** The shapes whose times size drafts: one decode, and each size of draft. */
export function costedShapes(shapes: Shape[]): Shape[] {
  const costed = shapes.filter(
    ({ sequences, tokens, depth, draft }) => draft || (sequences * tokens === 1 && depth === 0),
  );
  return costed.length > 1 ? costed.sort((a, b) => a.tokens - b.tokens) : [];
}

/**
 * Times a step against its tokens on this device and model, once. Drafts are then sized from the stored table and not
 * from the clock, so that a request repeats exactly.
 */
export function timeSteps(shapes: Shape[], runner: ShapeRunner, manifest: Manifest): WarmTask {
  const costs = shapes.map(({ tokens }) => [tokens, Infinity]);
  let runs = 0;
  return {
    id: STEP_COSTS,
    advance() {
      const index = Math.floor(runs / RUNS);
      const [shape, cost] = [shapes[index], costs[index]];
      if (!shape || !cost || manifest.warm.has(STEP_COSTS)) return true;
      runner.clear();
      const began = performance.now();
      runner.advance(shape);
      cost[1] = Math.min(cost[1] ?? Infinity, performance.now() - began);
      if (++runs < RUNS * shapes.length) return false;
      manifest.stepCosts = costs;
      return true;
    },
  };
}
