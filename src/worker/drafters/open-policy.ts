import type { DraftedContext } from "../../runtime/draft/drafted-context.ts";
import { stepCost } from "../drafting/costs.ts";
import { DraftPolicy } from "../drafting/policy.ts";
import type { OpenContext } from "../load/open-context.ts";
import type { Requests } from "../loop/requests.ts";
import type { WarmUp } from "../warmup/warm-up.ts";
import { typicalCosts } from "./costs.ts";
import { draftingModel } from "./model-drafter.ts";

interface Parts {
  drafted?: DraftedContext;
  requests: Requests;
  warmUp?: WarmUp;
}

/** The policy over all the sources of drafts that a loaded model has. */
export function openDraftPolicy({ plan, context, layout }: OpenContext, parts: Parts): DraftPolicy | undefined {
  const { drafted, requests, warmUp } = parts;
  const { draft } = plan.settings;
  const { recurrent } = context.model.facts;
  // A recurrent state can take back only as many tokens as it has a log or copies for.
  const takesBack = recurrent ? context.facts.rollback : Infinity;
  if (draft.kind === "none" || takesBack === 0) return undefined;
  const typical = typicalCosts(plan, plan.companions.drafter?.share);
  return new DraftPolicy({
    maxTokens: Math.min(draft.maxTokens ?? Infinity, takesBack),
    equalLengths: layout.equalDrafts,
    typicalCosts: typical,
    measuredCosts() {
      const { stepCosts: steps, drafterPass } = warmUp?.timings ?? {};
      if (!steps) return undefined;
      const [tokens = 1, milliseconds] = drafterPass ?? [];
      return { steps, drafterShare: milliseconds ? milliseconds / stepCost(steps, tokens) : typical.drafterShare };
    },
    model: drafted && draftingModel(drafted),
    fixed: "fixed" in draft && draft.fixed,
    forced: (id) => requests.forcedFor(id),
  });
}
