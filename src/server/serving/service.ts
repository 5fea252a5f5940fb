import type { Health } from "../../common/inference/inference.ts";
import type { Metrics } from "../../common/inference/metrics.ts";
import type { ModelSummary } from "../../models/summary.ts";
import type { Offer } from "./offer.ts";
import type { Redirects } from "./redirects.ts";
import type { ServedModel } from "./served-model.ts";

/** A model that a request can name. */
export interface ModelListing
  extends Pick<
    Offer,
    "name" | "aliases" | "path" | "outside" | "remote" | "idleSeconds" | "filters" | "about" | "tags"
  > {
  state: "unloaded" | "loading" | "loaded";
  /** Set from when it is told to leave until its requests have finished and its memory is free. */
  unloading?: true;
  /** Where its outside server is, while that runs. */
  url?: string;
  /** Whether it is loaded in a worker of ours, and so has the `internals` that `/props` and `/slots` show. */
  hasInternals?: boolean;
  /** The requests that it runs or that wait for it. */
  requests?: number;
  /** The requests that wait for it to load, if any do. */
  waiting?: number;
  /** When it will have been idle for too long, in milliseconds since 1970. */
  unloadsAt?: number;
}

/** A loaded model, which stays loaded until `release`. Releasing twice is harmless. */
export interface Lease {
  readonly name: string;
  readonly model: ServedModel;
  release(): void;
}

/** The models behind one port: all that the API knows of the rest of the server. Failures are `RequestError`s. */
export interface Service {
  readonly metrics: Metrics;
  readonly redirects?: Redirects;
  health(): Health;
  list(): ModelListing[];
  /** The model that `acquire` would give, if there is one. */
  lookUp(name: string | undefined): ModelListing | undefined;
  /**
   * Loads the model if need be. A server with one model gives it for any name. `keepSeconds` sets how long the model may
   * stay idle, from this request until it is next unloaded. A pinned model ignores it.
   */
  acquire(name: string | undefined, signal: AbortSignal, keepSeconds?: number): Promise<Lease>;
  /** Nothing for an outside server, or a model that is not on disk. */
  summary(name: string): Promise<ModelSummary | undefined>;
  /** Downloads a repository's model and offers it. A server of all the downloaded models has this, and one of a folder. */
  download?(repository: string, onProgress: (done: number, total: number) => void): Promise<void>;
  /** Unloads a model once its requests have finished. A load that no request waits for is given up. */
  unload(name: string): Promise<void>;
  stop(): Promise<void>;
}

/** A service that behaves as `service` does, except for the members in `overrides`. */
export function withOverrides(service: Service, overrides: Partial<Service>): Service {
  return {
    metrics: service.metrics,
    redirects: service.redirects,
    download: service.download,
    health: () => service.health(),
    list: () => service.list(),
    lookUp: (name) => service.lookUp(name),
    acquire: (...request) => service.acquire(...request),
    summary: (name) => service.summary(name),
    unload: (name) => service.unload(name),
    stop: () => service.stop(),
    ...overrides,
  };
}

/** The name of the model that is to take a request for `name`, which may be a selector or a profile's pin. */
export function redirected(service: Service, name: string): string {
  return service.redirects?.resolve(name, () => service.list()) ?? name;
}
