import { invalid } from "../http/errors.ts";

const equals =
  (...neutral: unknown[]) =>
  (value: unknown) =>
    neutral.some((one) => Bun.deepEquals(one, value));

/** Other servers' fields that we do not implement, each with a test for the values that leave the output unchanged. */
const NEUTRAL: Record<string, (value: unknown) => boolean> = {
  adaptive_target: (value) => typeof value === "number" && value < 0,
  tfs_z: equals(1),
  top_a: equals(0),
  reasoning_format: equals("auto", "deepseek"),
  reasoning_budget_message: equals(""),
  grammar_lazy: equals(false),
  post_sampling_probs: equals(false),
  best_of: equals(1),
  use_beam_search: equals(false),
  min_tokens: equals(0),
  stop_token_ids: equals([]),
  guided_json: equals(),
  guided_regex: equals(),
  guided_choice: equals(),
  guided_grammar: equals(),
  structured_outputs: equals({}),
  suffix: equals(""),
  functions: equals([]),
  modalities: equals(["text"]),
  background: equals(false),
  conversation: equals(),
};

/** Refuses a request that asks for something unimplemented, which would otherwise be ignored in silence. */
export function refuseUnsupported(body: Record<string, unknown>): void {
  for (const [field, isNeutral] of Object.entries(NEUTRAL)) {
    const value = body[field];
    if (value === undefined || value === null || isNeutral(value)) continue;
    throw invalid(field, "is not supported, and ignoring it would change the output: leave it out");
  }
}
