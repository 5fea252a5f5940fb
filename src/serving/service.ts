import type { Health } from "../inference/inference.ts";
import type { Metrics } from "../inference/metrics.ts";
import type { LoadedModel, NativeModel, Offer } from "./offer.ts";

/** A model that a request can name. */
export interface ModelListing
  extends Pick<Offer, "name" | "aliases" | "path" | "outside" | "remote" | "idleSeconds" | "filters" | "about"> {
  state: "unloaded" | "loading" | "loaded";
  /** Where its outside server is, while that runs. */
  url?: string;
}

/** A loaded model, which stays loaded until `release`. Releasing twice is harmless. */
export type Lease<Model extends LoadedModel = LoadedModel> = Model & { readonly name: string; release(): void };

export type NativeLease = Lease<NativeModel>;

/** The models behind one port: all that the API knows of the rest of the server. Failures are `RequestError`s. */
export interface Service {
  readonly metrics: Metrics;
  health(): Health;
  list(): ModelListing[];
  /** The model that `acquire` would give, if there is one. */
  lookUp(name: string | undefined): ModelListing | undefined;
  /** Loads the model if need be. A server with one model gives it for any name. */
  acquire(name: string | undefined, signal: AbortSignal): Promise<Lease>;
  /** Unloads a model once its requests have finished. */
  unload(name: string): Promise<void>;
  stop(): Promise<void>;
}
