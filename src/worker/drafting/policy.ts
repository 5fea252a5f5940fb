import type { Draft, DraftRoom, Request, Tip } from "../scheduler/types.ts";
import { type Costs, replyCost } from "./costs.ts";
import { fixedDrafts } from "./fixed.ts";
import { bestGuess, type Guess } from "./guess.ts";
import { History } from "./history.ts";
import { draftWithModel, type Sizing } from "./model-drafts.ts";
import { type DraftingModel, ModelSource } from "./model-source.ts";
import { equalSizes, likeliestSizes } from "./sizes.ts";
import { TextSources } from "./text-sources.ts";

interface PolicyOptions {
  /** The longest draft that is not the drafting model's. */
  maxTokens: number;
  /** Whether the drafts of a step must have one length. */
  equalLengths?: boolean;
  /** The costs in the device's profile, which never change. */
  typicalCosts: Costs;
  /** The costs that warm-up has measured on this device, or nothing until it has. */
  measuredCosts?(): Costs | undefined;
  model?: DraftingModel;
  /** Whether to verify all of the drafting model's drafts, whatever they cost, and use no other source. */
  fixed?: boolean;
  /** The tokens that a request's grammar leaves no choice about. */
  forced?(id: number): number[];
}

/** Chooses each sequence's draft, from whichever source promises the most tokens for a step's cost. It has no clock. */
export class DraftPolicy {
  readonly history = new History();
  private readonly sources = new WeakMap<Request, { texts: TextSources; model: ModelSource }>();

  constructor(private readonly options: PolicyOptions) {}

  /** A draft for each of the room's tips. */
  propose(room: DraftRoom): Draft[] {
    const { tips, budget, promptTokens } = room;
    const { maxTokens, equalLengths, model, fixed, forced } = this.options;
    if (model && fixed) return fixedDrafts(model, room);
    const costs = this.costsFor(tips);
    const cost = replyCost(costs.steps, tips.length, promptTokens);
    const sizer = equalLengths ? equalSizes : likeliestSizes;
    const sizing: Sizing = (chances, spent) => sizer(chances, budget, (drafted) => spent + cost(drafted));

    const candidates = tips.map((tip) => {
      const { texts, model: source } = this.sourcesOf(tip);
      const most = Math.min(maxTokens, tip.most, budget);
      return { tip, source, guess: texts.guess(most, (most > 0 && forced?.(tip.request.id)) || []) };
    });
    const modelled = model && draftWithModel(model, candidates, costs, sizing);
    const guesses = candidates.map(({ tip, guess }) => bestGuess([guess, modelled?.drafts.get(tip)]));
    const chances = guesses.map((guess) => guess.chances);
    const { lengths } = sizing(chances, modelled?.spent ?? 0);
    return tips.map((tip, index) => this.draftOf(tip, guesses[index], lengths[index] ?? 0));
  }

  /** A request with a seed must get the same drafts before and after the device is timed. */
  private costsFor(tips: Tip[]): Costs {
    const { typicalCosts, measuredCosts } = this.options;
    const isFixed = tips.length === 1 && tips[0]?.request.repeats === "seeded";
    return (!isFixed && measuredCosts?.()) || typicalCosts;
  }

  /** Where lengths must be equal, a guess that is too short is filled up with any token. */
  private draftOf(tip: Tip, guess: Guess | undefined, length: number): Draft {
    const tokens = Array.from({ length: Math.min(length, tip.most) }, (_, at) => guess?.tokens[at] ?? 0);
    const predicted = this.sourcesOf(tip).texts.predicted?.tokens ?? [];
    const parting = tokens.findIndex((token, at) => token !== predicted[at]);
    return { tokens, predicted: parting < 0 ? tokens.length : parting };
  }

  private sourcesOf(tip: Tip) {
    let sources = this.sources.get(tip.request);
    if (!sources) {
      const { history } = this;
      const hindsight = history.hindsightOf(tip.request);
      const model = new ModelSource(tip, hindsight.drafterRate, history.drafter);
      sources = { texts: new TextSources(tip, history, hindsight), model };
      this.sources.set(tip.request, sources);
    }
    return sources;
  }
}
