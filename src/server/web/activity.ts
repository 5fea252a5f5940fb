import type { Health } from "../../common/inference/inference.ts";
import type { Failure } from "../../common/support/errors.ts";
import type { ModelListing } from "../serving/service.ts";

/**
 * The answer to `GET /activity`, which the page's live view draws. Times are milliseconds since 1970. A key that is not
 * an administrator's sees only its own requests and counts, and 0 for both `kv_cells` fields.
 */
export interface Activity {
  time: number;
  /** When the server started. A change tells the page that what it shows is of an earlier server. */
  started: number;
  health: Health;
  /** Whether there are named keys, whose usage `GET /usage` gives. */
  counts_usage: boolean;
  models: { id: string; state: ModelListing["state"]; unloading?: true }[];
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

/** A request for a model's work, or one that was refused. It holds nothing of the request's body or of the reply. */
export interface RecentRequest {
  id: number;
  time: number;
  path: string;
  state: "waiting" | "generating" | "done" | "cancelled" | "failed";
  failure?: Failure;
  /** Set if it was refused for another cause than what its body asked. */
  refusal?: "key" | "forbidden" | "budget" | "route" | "method" | "size";
  /** The name of its key, if that has one. */
  key?: string;
  model?: string;
  route?: { device: string; reason: string; class?: string };
  /** The whole prompt, cached tokens included. */
  prompt_tokens?: number;
  cached_tokens?: number;
  /** Where the prompt parted from the nearest cached one, with the index of that token's message or tool. */
  parted?: { token: number; message?: number; tool?: number };
  generated_tokens: number;
  /** This is measured from the arrival of the request, so it includes loading and queueing. */
  first_token_ms?: number;
  tokens_per_second?: number;
}
