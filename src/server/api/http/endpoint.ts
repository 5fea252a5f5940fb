import type { Static, TSchema } from "@sinclair/typebox";
import type { Ledger } from "../../keys/ledger.ts";
import type { NamedKey } from "../../keys/named-keys.ts";
import type { Service } from "../../serving/service.ts";
import type { LoggedRequest, RequestLog } from "../replies/request-log.ts";
import type { ApiSettings } from "../settings.ts";
import type { ErrorShape } from "./errors.ts";
import type { Caller } from "./keys.ts";
import { validator } from "./schema.ts";

/** One request, as its handler sees it. */
export interface Exchange {
  /** It has only the models that the caller's key may use. */
  service: Service;
  settings: ApiSettings;
  requests: RequestLog;
  ledger: Ledger;
  namedKeys: NamedKey[];
  logged: LoggedRequest;
  /** The route's documented path. */
  path: string;
  /** By `performance.now()`, before its body was read. */
  arrivedAt: number;
  /** Absent only on a route that needs no key. */
  caller?: Caller;
  /** Throws unless the caller is an administrator. `what` is the subject of the refusal. */
  requireAdmin(what: string): void;
  /** Its body has been read already, unless the endpoint has no `body` schema. */
  request: Request;
  /** These are added to the response. */
  replyHeaders: Headers;
  query: URLSearchParams;
  params: Record<string, string | undefined>;
  /** Aborts, with a `RequestError`, when the client leaves, its key is revoked or the server stops. */
  signal: AbortSignal;
  /** How long the request asks its model to stay once it is idle. */
  keepSeconds?: number;
  /** Keeps `signal` live past the handler's return, until `work` settles. For streams. */
  extend(work: Promise<unknown>): void;
}

type Method = "GET" | "POST" | "PUT" | "PATCH" | "DELETE";

/** A route as data. A handler returns a `Response`, or else a value to send as JSON. */
export interface Endpoint {
  method: Method;
  /** The first is the documented one; the rest are llama-server's other spellings. */
  paths: string[];
  summary: string;
  /** Leaves it out of the OpenAPI document. */
  undocumented?: boolean;
  body?: TSchema;
  /** OpenAI's, unless given. */
  errorShape?: ErrorShape;
  handle(exchange: Exchange, body: unknown): object | Promise<object>;
}

/** An endpoint, and who may call it. The app takes only these, so no endpoint is served without that decision. */
export interface Route extends Endpoint {
  needs: "nothing" | "key" | "admin";
  /**
   * Set if it changes nothing, and neither loads a model nor keeps one loaded. Only such a route answers a GET from any
   * web page.
   */
  onlyLooks: boolean;
}

/** The route that takes a path, and the values of its parameters. */
export interface Match {
  route: Route;
  params?: Exchange["params"];
}

/** Asks the app which route would take a request. */
export type Matcher = (method: string, path: string) => Promise<Match | undefined>;

/** An endpoint that takes no JSON body. If there is a body of another kind, its handler reads it. */
export function endpoint(method: Method, paths: string[], summary: string, handle: Endpoint["handle"]): Endpoint {
  return { method, paths, summary, handle };
}

export function get(paths: string[], summary: string, handle: Endpoint["handle"]): Endpoint {
  return endpoint("GET", paths, summary, handle);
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

/** A response of JSON that is already text. */
export function jsonText(text: string): Response {
  return new Response(text, { headers: { "content-type": "application/json" } });
}

/** Settles as `work` does, or rejects with the signal's reason the moment it aborts. */
export function unlessAborted<Result>(signal: AbortSignal, work: Result | Promise<Result>): Promise<Result> {
  return new Promise((resolve, reject) => {
    if (signal.aborted) reject(signal.reason);
    signal.addEventListener("abort", () => reject(signal.reason), { once: true });
    Promise.resolve(work).then(resolve, (error) => reject(signal.aborted ? signal.reason : error));
  });
}
