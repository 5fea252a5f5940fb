import type { Static, TSchema } from "@sinclair/typebox";
import type { Lease, Service } from "../../serving/service.ts";
import type { RequestLog } from "../replies/request-log.ts";
import type { ApiSettings } from "../settings.ts";
import type { ErrorShape } from "./errors.ts";
import { validator } from "./schema.ts";

/** One request, as its handler sees it. */
export interface Exchange {
  service: Service;
  settings: ApiSettings;
  requests: RequestLog;
  /** The route's documented path. */
  path: string;
  /** By `performance.now()`, before its body was read. */
  arrivedAt: number;
  /** Stands for its API key, on a server that has keys. */
  keyDigest?: string;
  headers: Headers;
  query: URLSearchParams;
  params: Record<string, string | undefined>;
  /** Aborts, with a `RequestError`, when the client leaves or the server stops. */
  signal: AbortSignal;
  /** Keeps `signal` live past the handler's return, until `work` settles. For streams. */
  extend(work: Promise<unknown>): void;
}

/** A route as data. A handler returns a `Response`, or else a value to send as JSON. */
export interface Endpoint {
  method: "GET" | "POST";
  /** The first is the documented one; the rest are llama-server's other spellings. */
  paths: string[];
  summary: string;
  body?: TSchema;
  /** OpenAI's, unless given. */
  errorShape?: ErrorShape;
  /** Whether it answers without an API key. */
  open?: boolean;
  handle(exchange: Exchange, body: unknown): object | Promise<object>;
}

export function get(paths: string[], summary: string, handle: Endpoint["handle"]): Endpoint {
  return { method: "GET", paths, summary, handle };
}

export function post<Schema extends TSchema>(
  paths: string[],
  summary: string,
  body: Schema,
  handle: (exchange: Exchange, body: Static<Schema>) => object | Promise<object>,
): Endpoint {
  const validate = validator(body);
  return { method: "POST", paths, summary, body, handle: (exchange, json) => handle(exchange, validate(json)) };
}

/** Runs `use` with a model that stays loaded meanwhile. */
export async function withModel<Result>(
  { service, signal }: Pick<Exchange, "service" | "signal">,
  name: string | null | undefined,
  use: (lease: Lease) => Result | Promise<Result>,
): Promise<Result> {
  const lease = await service.acquire(name || undefined, signal);
  try {
    return await use(lease);
  } finally {
    lease.release();
  }
}

/** Settles as `work` does, or rejects with the signal's reason the moment it aborts. */
export function unlessAborted<Result>(signal: AbortSignal, work: Result | Promise<Result>): Promise<Result> {
  return new Promise((resolve, reject) => {
    if (signal.aborted) reject(signal.reason);
    signal.addEventListener("abort", () => reject(signal.reason), { once: true });
    Promise.resolve(work).then(resolve, (error) => reject(signal.aborted ? signal.reason : error));
  });
}
