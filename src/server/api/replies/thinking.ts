import { type Static, Type } from "@sinclair/typebox";
import type { Conversation } from "../../chat/types.ts";
import { AnyObject, options } from "../http/schema.ts";
import { TokenLimit } from "./sampling.ts";

const Template = options({
  chat_template_kwargs: AnyObject,
  enable_thinking: Type.Boolean(),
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
  const { enable_thinking, chat_template_kwargs: variables } = body;
  return {
    reasoning: { ...own, effort: own.effort ?? body.reasoning_effort, budget: budget === -1 ? undefined : budget },
    templateArguments: enable_thinking === undefined ? variables : { enable_thinking, ...variables },
  };
}

const Switches = options({
  thinking: Type.Union([Type.Boolean(), options({ type: Type.String(), budget_tokens: TokenLimit })]),
  reasoning: Type.Union([
    Type.Boolean(),
    options({ enabled: Type.Boolean(), effort: Type.String(), max_tokens: TokenLimit }),
  ]),
});

/** Chat completions have no standard switch for thinking, so clients send those of DeepSeek, Z.ai and OpenRouter. */
export const SWITCH_FIELDS = Switches.properties;

/** What `templateOptions` gives, with those switches obeyed too. */
export function switchedOptions(body: Static<typeof Template> & Static<typeof Switches>) {
  const thinking = typeof body.thinking === "object" ? body.thinking : {};
  const reasoning = typeof body.reasoning === "object" ? body.reasoning : {};
  const byType = thinking.type === undefined ? undefined : thinking.type !== "disabled";
  const switches = [body.enable_thinking, body.thinking, byType, body.reasoning, reasoning.enabled];
  return templateOptions(
    { ...body, enable_thinking: switches.find((each) => typeof each === "boolean") },
    { effort: reasoning.effort, budget: thinking.budget_tokens ?? reasoning.max_tokens },
  );
}
