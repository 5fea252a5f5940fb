import type { ModelSettings } from "../../common/inference/settings.ts";
import { messageOf } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import type { ChatSettings } from "../chat/types.ts";
import { type OpenOptions, openModel } from "../placement/open.ts";
import type { Description, Internals, ServedModel } from "./served-model.ts";

/** A model that runs in a worker of ours. */
export type NativeModel = ServedModel & { internals: Internals };

/** Loads a model into a worker, and opens its chat templates. */
export async function openNative(
  settings: ModelSettings,
  chatSettings: ChatSettings,
  options: OpenOptions,
): Promise<NativeModel> {
  const inference = await openModel(settings, options).catch((error) => {
    const { draft } = settings;
    if (!("optional" in draft && draft.optional) || options.signal?.aborted) throw error;
    log.warn(`loading the model without its drafter, since ${messageOf(error)}`);
    return openModel({ ...settings, draft: { kind: "ngram", maxTokens: draft.maxTokens } }, options);
  });
  try {
    const { openChat } = await import("../chat/open.ts");
    return nativeModel(settings.path, { inference, chat: await openChat(inference, chatSettings) });
  } catch (error) {
    await inference.stop();
    throw error;
  }
}

export function nativeModel(path: string, internals: Internals): NativeModel {
  const { inference, chat } = internals;
  function describe(): Description {
    const { contextSize, device, seesImages: sees, hearsAudio: hears } = inference.facts;
    const infills = inference.vocabulary.special.fimPrefix !== undefined;
    return { path, facts: { contextSize, device, sees, hears, infills } };
  }
  return {
    describe,
    health: () => inference.health(),
    outdated: () => inference.outdated?.(),
    stop: () => inference.stop().finally(() => chat.stop()),
    chat,
    embed: inference,
    internals,
  };
}
