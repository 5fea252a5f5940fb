import type { Metrics } from "../../common/inference/metrics.ts";
import type { ModelSettings } from "../../common/inference/settings.ts";
import type { ChatSettings } from "../chat/types.ts";
import { openModel } from "../placement/open.ts";
import type { NativeModel } from "./offer.ts";

/** Loads a model into a worker, and opens its text side. */
export function loaderOf(settings: ModelSettings, chatSettings: ChatSettings, metrics: Metrics) {
  return async (signal: AbortSignal): Promise<NativeModel> => {
    const inference = await openModel(settings, { metrics, signal });
    try {
      const { openChat } = await import("../chat/open.ts");
      return { path: settings.path, inference, chat: await openChat(inference, chatSettings) };
    } catch (error) {
      await inference.stop();
      throw error;
    }
  };
}
