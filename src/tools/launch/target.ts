import { UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { SUGGESTED_MODELS } from "../../models/suggested/list.ts";
import { canChat, isAvailable, isInMemory, type ListedModel } from "../../server/web/listed-model.ts";
import type { Target } from "./agents.ts";

/** An agent's instructions and tools alone can take half of this. It also stands in for a context that is not known. */
const SMALL_CONTEXT = 32_768;

/** The model for an agent whose user named none: one that is loaded, else one suggested for coding, else the largest. */
export function defaultModel(models: ListedModel[]): ListedModel {
  const coders = SUGGESTED_MODELS.filter(({ uses }) => uses.includes("coding"));
  const place = ({ aliases = [] }: ListedModel) => {
    const index = coders.findIndex(({ name }) => aliases.includes(name));
    return index < 0 ? coders.length : index;
  };
  const isOut = (model: ListedModel) => Number(!isInMemory(model));
  const [best] = models
    .filter(canChat)
    .sort((a, b) => isOut(a) - isOut(b) || place(a) - place(b) || (b.meta?.size ?? 0) - (a.meta?.size ?? 0));
  if (!best)
    throw new UserError(
      "there is no model for an agent yet: engine models suggests some, and engine pull downloads one",
    );
  return best;
}

export function targetOf(listed: ListedModel, url: string, key: string): Target {
  const { id: model, context_length: context = SMALL_CONTEXT, capabilities = [] } = listed;
  if (!isAvailable(listed)) throw new UserError(`${model} cannot be served, since ${listed.status.reason}`);
  if (!canChat(listed)) throw new UserError(`${model} is for ${capabilities.join(", ")}: name a model that can chat`);
  if (!listed.context_length) log.warn(`the context of ${model} is not known, so the agent is told ${context} tokens`);
  if (context < SMALL_CONTEXT) {
    log.warn(`${model} has a context of ${context} tokens, and an agent's first prompt alone can take 17,000`);
  }
  const output = Math.min(32_000, Math.floor(context / 4));
  return {
    url,
    key,
    model,
    context,
    output,
    sees: capabilities.includes("vision"),
    thinks: capabilities.includes("thinking"),
  };
}
