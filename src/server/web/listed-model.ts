import type { Suggestion } from "../../models/suggested/fit.ts";
import type { ModelListing } from "../serving/service.ts";

/** The answer to `GET /models/suggested`. A server that cannot download suggests nothing. */
export interface SuggestedModels {
  device?: string;
  suggestions: Suggestion[];
}

/** What the page and the commands read of an entry of `/v1/models`. */
export interface ListedModel {
  id: string;
  aliases?: string[];
  /** An `unavailable` model is never loaded, and `reason` says why. */
  status: { value: ModelListing["state"] | "unavailable"; reason?: string; device?: string; unloads_at?: number };
  context_length?: number;
  /** Unknown for an outside server, and for a model that is not downloaded yet. */
  capabilities?: string[];
  meta?: { size?: number };
}

export function isAvailable({ status }: ListedModel): boolean {
  return status.value !== "unavailable";
}

export function isInMemory({ status }: ListedModel): boolean {
  return status.value === "loading" || status.value === "loaded";
}

export function canChat(model: ListedModel): boolean {
  return isAvailable(model) && (model.capabilities?.includes("completion") ?? true);
}
