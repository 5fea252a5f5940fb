import { type StepCosts, stepCost } from "../../src/worker/drafting/costs.ts";
import type { DraftPolicy } from "../../src/worker/drafting/policy.ts";
import type { Request } from "../../src/worker/scheduler/types.ts";

interface Recorded extends Pick<Request, "repeats"> {
  prompt: number[];
  reply: number[];
}

/** The time that the steps after a reply's first token take, with the policy's drafts. No larger step was timed. */
export function replay(policy: DraftPolicy, steps: StepCosts, { prompt, reply, repeats }: Recorded): number {
  const all = [...prompt, ...reply];
  const request: Request = {
    id: 0,
    tokens: prompt,
    maxLength: all.length,
    reuse: true,
    repeats,
    spans: [],
    turnEnds: [],
  };
  const budget = (steps.at(-1)?.[0] ?? 1) - 1;
  const tokens = all.slice(0, prompt.length + 1);
  let time = 0;
  while (tokens.length < all.length) {
    // The engine does not know where a reply will end.
    const tip = { request, tokens, slot: 0, position: tokens.length - 1, most: budget };
    const draft = policy.propose({ budget, promptTokens: 0, tips: [tip] })[0]?.tokens ?? [];
    const wrong = draft.findIndex((token, at) => token !== all[tokens.length + at]);
    tokens.push(...all.slice(tokens.length, tokens.length + 1 + (wrong < 0 ? draft.length : wrong)));
    time += stepCost(steps, 1 + draft.length);
  }
  policy.history.add(request, tokens, 0);
  return time;
}
