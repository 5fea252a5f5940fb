import type { Health } from "../../common/inference/inference.ts";
import type { Failure } from "../../common/support/errors.ts";
import type { ModelListing } from "../serving/service.ts";

/**
 * What `GET /activity` answers, and the page draws. Times are milliseconds since 1970. For a key that is not an
 * administrator's, the requests and their counts are its own, and both figures of cells are 0.
 */
export interface Activity {
  time: number;
  health: Health;
  models: { id: string; state: ModelListing["state"] }[];
  running: number;
  queued: number;
  kv_cells: number;
  kv_cells_used: number;
  /** From 0 to 1. */
  warm_progress: number;
  /** Totals since the server started. `prompt_tokens` are those computed, and `cached_tokens` those reused. */
  generated_tokens: number;
  prompt_tokens: number;
  cached_tokens: number;
  /** Newest first. */
  requests: RecentRequest[];
}

/** A request for text, or one that was refused. It holds nothing that the client or the model wrote. */
export interface RecentRequest {
  id: number;
  time: number;
  path: string;
  state: "waiting" | "generating" | "done" | "cancelled" | "failed";
  failure?: Failure;
  model?: string;
  route?: { device: string; reason: string; class?: string };
  /** The whole prompt, cached tokens included. */
  prompt_tokens?: number;
  cached_tokens?: number;
  generated_tokens: number;
  /** From arrival, so loading and queueing count. */
  first_token_ms?: number;
  tokens_per_second?: number;
}
