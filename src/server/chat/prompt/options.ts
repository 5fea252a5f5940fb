import { RequestError } from "../../../common/support/errors.ts";
import type { ChatSettings, Conversation, Tool } from "../types.ts";
import type { RenderOptions, Traits } from "./template.ts";
import type { Turn } from "./turns.ts";

/** What a conversation and the server's settings ask of a template. */
export function renderOptions(
  conversation: Conversation,
  turns: Turn[],
  settings: ChatSettings,
  traits: Traits,
): RenderOptions {
  const { tools = [], toolChoice = "auto" } = conversation;
  const { thinking, variables } = thinkingOptions(conversation, settings, traits);
  const last = turns.at(-1);
  const prefilled = last?.role === "assistant" && last.calls.length === 0;
  return {
    tools,
    toolChoice: typeof toolChoice === "string" ? toolChoice : "required",
    // When `tool_choice` names a tool, the reply is a single call of it.
    parallelToolCalls:
      typeof toolChoice === "string" &&
      (conversation.parallelToolCalls ?? (traits.parallelToolCalls || traits.tools === "generic")),
    ending: conversation.addGenerationPrompt === false ? "closed" : prefilled ? "continue" : "open",
    thinking,
    separateReasoning: settings.reasoningFormat !== "none",
    variables,
  };
}

/** The tools that the reply may call. */
export function callableTools(conversation: Conversation): Tool[] {
  const { tools = [], deferredTools = [], toolChoice = "auto", allowedTools } = conversation;
  if (toolChoice === "none") return [];
  const all = [...tools, ...deferredTools];
  const names = typeof toolChoice === "object" ? [toolChoice.name] : allowedTools;
  const [known, wanted] = [new Set(all.map(({ name }) => name)), new Set(names)];
  const missing = names?.find((name) => !known.has(name));
  const callable = names ? all.filter(({ name }) => wanted.has(name)) : all;
  if (missing === undefined && (callable.length > 0 || toolChoice === "auto")) return callable;
  const what = missing === undefined ? "a tool" : `the tool ${missing}`;
  throw new RequestError("invalid", `tool_choice asks for ${what}, and tools has none such`, "tool_choice");
}

/** The most tokens of reasoning that a reply may have. */
export function reasoningBudget(conversation: Conversation, settings: ChatSettings): number | undefined {
  return [conversation.reasoning?.budget, settings.reasoningBudget].find((each) => each !== undefined && each >= 0);
}

function thinkingOptions(conversation: Conversation, settings: ChatSettings, traits: Traits) {
  // llama-server keeps earlier reasoning wherever a template can, which also keeps the prompt cached.
  const variables: RenderOptions["variables"] = {
    preserve_reasoning: true,
    ...settings.templateArguments,
    ...conversation.templateArguments,
  };
  const wanted = variables.enable_thinking ?? traits.thinks;
  if (typeof wanted !== "boolean") {
    throw new RequestError("invalid", "enable_thinking must be true or false", "chat_template_kwargs.enable_thinking");
  }
  const effort = conversation.reasoning?.effort;
  if (effort) variables.reasoning_effort = effort === "none" ? undefined : effort;
  const thinking = wanted && effort !== "none" && reasoningBudget(conversation, settings) !== 0;
  return { thinking, variables: { ...variables, enable_thinking: undefined } };
}
