import type { Tip } from "../scheduler/types.ts";
import { type Costs, stepCost } from "./costs.ts";
import { Guess } from "./guess.ts";
import type { DraftingModel, DraftStart, ModelSource } from "./model-source.ts";
import type { Sizes } from "./sizes.ts";

/** The lengths of draft that are considered. */
const DEPTHS = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32];

/** A sequence in a step, with its best guess so far. */
export interface Candidate {
  tip: Tip;
  guess: Guess;
  source: ModelSource;
}

/** Chooses the lengths of drafts that have these chances, in a step where drafting has already cost `spent`. */
export type Sizing = (chances: number[][], spent: number) => Sizes;

interface Asked extends Candidate {
  most: number;
}

/**
 * Runs the drafting model for the sequences that it is expected to help, if that pays. Returns their drafts and the
 * cost.
 */
export function draftWithModel(model: DraftingModel, all: Candidate[], costs: Costs, sizing: Sizing) {
  const drafts = new Map<Tip, Guess>();
  const chosen = chooseDepth(model, all, costs, sizing);
  if (!chosen) return { drafts, spent: 0 };
  const { asked, depth, speed } = chosen;
  if (model.works === "stepwise") {
    // One more draft token costs a pass of the drafter and a place in the batch. It pays only if its chance exceeds the
    // number of tokens that the same time would otherwise yield.
    const each = (stepCost(costs.steps, all.length + DEEP) - stepCost(costs.steps, all.length)) / DEEP;
    const pass = passCost(costs, asked.length);
    const passes = draftStepwise(model, asked, drafts, speed * (each + pass / asked.length));
    return { drafts, spent: passes * pass };
  }
  const proposed = model.propose(
    asked.map(({ tip, most }) => ({ ...startOf(tip), most: Math.min(most, depth), tokens: tip.tokens })),
  );
  asked.forEach(({ tip, source }, index) => {
    const guess = new Guess();
    for (const token of proposed[index] ?? []) source.extend(guess, token);
    drafts.set(tip, guess);
  });
  return { drafts, spent: draftingCost(model, costs, asked.length, depth) };
}

/** The cost of a draft token is averaged over this many, since the measured costs rise in jumps. */
const DEEP = 7;

function chooseDepth(model: DraftingModel, all: Candidate[], costs: Costs, sizing: Sizing) {
  const outlooks = all.map((each) => {
    const { slot, position, most } = each.tip;
    const limit = model.canDraft(slot, position) ? Math.min(most, model.maxTokens) : 0;
    return { ...each, most: limit, chances: each.source.outlook(limit) };
  });
  const known = all.map(({ guess }) => guess.chances);
  let best: { asked: Asked[]; depth: number; speed: number } | undefined;
  let speed = sizing(known, 0).speed;
  for (const depth of [...DEPTHS.filter((each) => each < model.maxTokens), model.maxTokens]) {
    const helps = ({ chances, guess }: (typeof outlooks)[number]) => sum(chances.slice(0, depth)) > guess.worth;
    const asked = outlooks.filter(helps);
    if (asked.length === 0) continue;
    const chances = outlooks.map((each) => (helps(each) ? each.chances.slice(0, depth) : each.guess.chances));
    const sizes = sizing(chances, draftingCost(model, costs, asked.length, depth));
    if (sizes.speed <= speed) continue;
    speed = sizes.speed;
    best = { asked, depth, speed };
  }
  return best;
}

/** Goes on with each draft while its next token is likelier than `leastChance`. Gives the number of passes. */
function draftStepwise(
  model: DraftingModel & { works: "stepwise" },
  asked: Asked[],
  drafts: Map<Tip, Guess>,
  leastChance: number,
): number {
  let going = asked.map((each) => ({ ...each, draft: new Guess() }));
  for (const { tip, draft } of going) drafts.set(tip, draft);
  let depth = 0;
  for (; going.length > 0; depth++) {
    const next = model.next(going.map(({ tip, draft }) => startOf(tip, draft)));
    going = going.filter(({ draft, source, most }, index) => {
      const { token = -1, confidence = 0 } = next[index] ?? {};
      if (token < 0 || confidence < model.minConfidence) return false;
      source.extend(draft, token, confidence);
      return depth + 1 < most && draft.chance * source.rateAt(depth + 1) >= leastChance;
    });
  }
  return depth;
}

function startOf({ slot, position, tokens }: Tip, draft = new Guess()): DraftStart {
  return { slot, position: position + draft.tokens.length, token: draft.tokens.at(-1) ?? tokens.at(-1) ?? 0 };
}

function draftingCost({ works, maxTokens }: DraftingModel, costs: Costs, sequences: number, depth: number): number {
  return works === "block" ? passCost(costs, sequences * (maxTokens + 1)) : depth * passCost(costs, sequences);
}

function passCost({ steps, drafterShare }: Costs, tokens: number): number {
  return drafterShare * stepCost(steps, tokens);
}

function sum(numbers: number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}
