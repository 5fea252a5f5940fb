import type { Chat } from "../chat/types.ts";
import type { Health, Inference } from "../inference/inference.ts";
import type { Metrics } from "../inference/metrics.ts";

/** A model that a request can name. */
export interface ModelListing {
  name: string;
  aliases: string[];
  path: string;
  state: "unloaded" | "loading" | "loaded";
}

/** A loaded model, which stays loaded until `release`. Releasing twice is harmless. */
export interface Lease {
  readonly name: string;
  readonly path: string;
  readonly inference: Inference;
  readonly chat: Chat;
  release(): void;
}

/** The models behind one port: all that the API knows of the rest of the server. Failures are `RequestError`s. */
export interface Service {
  readonly metrics: Metrics;
  health(): Health;
  list(): ModelListing[];
  /** Loads the model if need be. A server with one model gives it for any name. */
  acquire(name: string | undefined, signal: AbortSignal): Promise<Lease>;
  /** Unloads a model once its requests have finished. */
  unload(name: string): Promise<void>;
  stop(): Promise<void>;
}
