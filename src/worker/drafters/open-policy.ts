import type { LoadSpec } from "../../common/protocol/worker.ts";
import type { Context } from "../../runtime/core/context.ts";
import type { DraftedContext } from "../../runtime/draft/drafted-context.ts";
import { stepCost } from "../drafting/costs.ts";
import { DraftPolicy } from "../drafting/policy.ts";
import type { Requests } from "../loop/requests.ts";
import type { WarmUp } from "../warmup/warm-up.ts";
import { typicalCosts } from "./costs.ts";
import { draftingModel } from "./model-drafter.ts";

interface Parts {
  context: Context;
  drafted?: DraftedContext;
  drafterShare?: number;
  requests: Requests;
  warmUp?: WarmUp;
}

/** The policy over all the sources of drafts that a loaded model has. */
export function openDraftPolicy(spec: LoadSpec, parts: Parts): DraftPolicy | undefined {
  const { context, drafted, drafterShare, requests, warmUp } = parts;
  const { draft } = spec.settings;
  const { recurrent } = context.model.facts;
  // A recurrent state can take back only as many tokens as it has a log or copies for.
  const takesBack = recurrent ? context.facts.rollback : Infinity;
  if (draft.kind === "none" || takesBack === 0) return undefined;
  const typical = typicalCosts(spec, drafterShare);
  return new DraftPolicy({
    maxTokens: Math.min(draft.maxTokens ?? Infinity, takesBack),
    // llama.cpp computes its own recurrent state, and separate pools, for chunks of one length at a time.
    equalLengths: (recurrent && !context.facts.replaysDrafts) || spec.settings.unifiedKv === false,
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
