import type { Server } from "bun";
import { RequestError } from "../../../common/support/errors.ts";
import { isObject } from "../../../common/support/json.ts";
import { log } from "../../../common/support/log.ts";
import { applyFilters } from "../../serving/filters.ts";
import type { Service } from "../../serving/service.ts";
import { openaiError } from "../openai/errors.ts";
import { RequestLog } from "../replies/request-log.ts";
import type { ApiSettings, Keys } from "../settings.ts";
import { readJson } from "./body.ts";
import { type Exchange, type Route, unlessAborted } from "./endpoint.ts";
import { asRequestError, errorResponse, HttpError } from "./errors.ts";
import { type Caller, KeyRing, keyRefusal } from "./keys.ts";
import { refuseForeignGet, Sites } from "./sites.ts";

/** Seconds for which a connection may be silent, except while its request waits for the model. */
export const IDLE_SECONDS = 240;

/** A request as the router hands it over. */
export interface Arrival {
  request: Request;
  params?: Exchange["params"];
  server: Pick<Server<unknown>, "timeout"> | null;
}

/** On what terms an open request was let in. */
interface Pass {
  headers: Headers;
  caller?: Caller;
  needs: Route["needs"];
}

/** Takes each request through the access checks to its handler, and knows which are open. */
export class Dispatcher {
  private readonly keys: KeyRing;
  private readonly sites: Sites;
  private readonly open = new Map<AbortController, Pass>();
  private readonly requests = new RequestLog();
  private stopped?: RequestError;

  constructor(
    private readonly service: Service,
    private readonly settings: ApiSettings,
  ) {
    this.keys = new KeyRing(settings);
    this.sites = new Sites(settings);
  }

  get keyless(): boolean {
    return this.keys.isOpen;
  }

  siteRefusal(headers: Headers): HttpError | undefined {
    return this.sites.refusal(headers, this.keyless);
  }

  /** A stream such as the log's has no end, so it must not outlast the right to it. */
  setKeys(keys: Keys): void {
    this.keys.set(keys);
    for (const [request, { headers, caller, needs }] of this.open) {
      const stands = this.keys.identify(headers) === caller && (needs !== "admin" || caller?.admin);
      if (needs !== "nothing" && !stands) request.abort(new HttpError(401, "the server's API keys have changed"));
    }
  }

  async dispatch(endpoint: Route, arrival: Arrival): Promise<Response> {
    const { method, signal, headers } = arrival.request;
    const arrivedAt = performance.now();
    const caller = this.keys.identify(headers);
    const logged = this.requests.begin(endpoint.paths[0] ?? "", arrivedAt, caller);
    let extension: Promise<unknown> = Promise.resolve();
    const controller = new AbortController();
    const extend = (work: Promise<unknown>) => {
      extension = work;
    };
    const record = { logged, arrivedAt, extend, caller };
    const response = await this.handle(endpoint, arrival, controller, record).catch((thrown) => {
      const error = asRequestError(thrown);
      if (signal.aborted) logged.end("cancelled");
      logged.fail(error);
      if (endpoint.body) logged.list();
      return errorResponse(error, endpoint.errorShape ?? openaiError);
    });
    // Monitors and the page ask every second, and would bury the rest.
    const isPoll = isGet(method) && (response.status < 400 || endpoint.needs === "nothing");
    void extension.finally(() => {
      this.open.delete(controller);
      if (this.settings.logRequests && !isPoll) log.info(logged.line(method, response.status));
    });
    return response;
  }

  /** Fails every open request, and all that follow. */
  stop(): void {
    this.stopped = new RequestError("unavailable", "the server is stopping");
    for (const request of this.open.keys()) request.abort(this.stopped);
  }

  /** Changes a body as the config of its model asks. */
  private filter(body: unknown): void {
    if (!isObject(body) || typeof body.model !== "string") return;
    const filters = this.service.lookUp(body.model)?.filters;
    if (filters) applyFilters(body, body.model, filters);
  }

  private async handle(
    endpoint: Route,
    { request, params = {}, server }: Arrival,
    controller: AbortController,
    record: Pick<Exchange, "logged" | "arrivedAt" | "extend" | "caller">,
  ): Promise<Response> {
    const { headers } = request;
    const refusal = this.siteRefusal(headers);
    if (refusal) throw refusal;
    // With every other method a browser sends an Origin.
    if (isGet(request.method) && !endpoint.onlyLooks && this.sites.mayBeForeign(headers)) {
      return refuseForeignGet(request);
    }
    if (this.stopped) throw this.stopped;
    const pass: Pass = { headers, caller: record.caller, needs: endpoint.needs };
    const requireAdmin = (what: string) => {
      if (!pass.caller?.admin) throw new HttpError(403, `${what} needs an administrator's API key`);
      pass.needs = "admin";
    };
    if (endpoint.needs !== "nothing" && !pass.caller) throw keyRefusal(headers);
    if (endpoint.needs === "admin") requireAdmin(`${endpoint.method} ${endpoint.paths[0]}`);
    const { signal } = controller;
    const leave = () => controller.abort(new RequestError("unavailable", "the client left"));
    request.signal.addEventListener("abort", leave, { once: true });
    this.open.set(controller, pass);
    const exchange: Exchange = {
      ...record,
      service: this.service,
      settings: this.settings,
      requests: this.requests,
      path: endpoint.paths[0] ?? "",
      requireAdmin,
      request,
      query: new URLSearchParams(request.url.split("?")[1]),
      params,
      signal,
    };
    try {
      const body = endpoint.body && (await unlessAborted(signal, readJson(request)));
      this.filter(body);
      server?.timeout(request, 0);
      const result = await unlessAborted(signal, endpoint.handle(exchange, body));
      return result instanceof Response ? result : Response.json(result);
    } finally {
      // Heartbeats keep a stream inside this; it is what frees the buffers of a client that never reads again.
      server?.timeout(request, IDLE_SECONDS);
    }
  }
}

function isGet(method: string): boolean {
  return method === "GET" || method === "HEAD";
}
