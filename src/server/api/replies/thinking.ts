import { type Static, Type } from "@sinclair/typebox";
import type { Conversation } from "../../chat/types.ts";
import { AnyObject, options } from "../http/schema.ts";
import { TokenLimit } from "./sampling.ts";

const Template = options({
  chat_template_kwargs: AnyObject,
  reasoning_effort: Type.String(),
  reasoning_budget_tokens: TokenLimit,
  thinking_budget_tokens: TokenLimit,
});

/** The fields that steer a chat template, which every chat dialect takes. */
export const TEMPLATE_FIELDS = Template.properties;

/** What those fields ask of the template. `own` comes from the dialect's own fields, and wins. */
export function templateOptions(
  body: Static<typeof Template>,
  own: Conversation["reasoning"] = {},
): Pick<Conversation, "reasoning" | "templateArguments"> {
  const budget = own.budget ?? body.reasoning_budget_tokens ?? body.thinking_budget_tokens;
  return {
    reasoning: { effort: own.effort ?? body.reasoning_effort, budget: budget === -1 ? undefined : budget },
    templateArguments: body.chat_template_kwargs,
  };
}
