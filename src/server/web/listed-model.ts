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
  status: { value: ModelListing["state"]; device?: string; unloads_at?: number };
  context_length?: number;
  /** Unknown for an outside server, and for a model that is not downloaded yet. */
  capabilities?: string[];
  meta?: { size?: number };
}
