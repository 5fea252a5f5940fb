import type { Server } from "bun";
import { applyFilters } from "../../serving/filters.ts";
import type { Service } from "../../serving/service.ts";
import { RequestError } from "../../support/errors.ts";
import { isObject } from "../../support/json.ts";
import { log } from "../../support/log.ts";
import { openaiError } from "../openai/errors.ts";
import { RequestLog } from "../replies/request-log.ts";
import type { ApiSettings } from "../settings.ts";
import { Access } from "./access.ts";
import { readJson } from "./body.ts";
import { type Endpoint, type Exchange, unlessAborted } from "./endpoint.ts";
import { asRequestError, errorResponse } from "./errors.ts";

/** Seconds for which a connection may be silent, except while its request waits for the model. */
export const IDLE_SECONDS = 240;

/** A request as the router hands it over. */
export interface Arrival {
  request: Request;
  params?: Exchange["params"];
  server: Pick<Server<unknown>, "timeout"> | null;
}

/** Takes each request through the access checks to its handler, and knows which are open. */
export class Dispatcher {
  readonly access: Access;
  private readonly open = new Set<AbortController>();
  private readonly requests = new RequestLog();
  private stopped?: RequestError;

  constructor(
    private readonly service: Service,
    private readonly settings: ApiSettings,
  ) {
    this.access = new Access(settings);
  }

  async dispatch(endpoint: Endpoint, arrival: Arrival): Promise<Response> {
    const { method, signal } = arrival.request;
    const arrivedAt = performance.now();
    const logged = this.requests.begin(endpoint.paths[0] ?? "", arrivedAt);
    let extension: Promise<unknown> = Promise.resolve();
    const controller = new AbortController();
    const extend = (work: Promise<unknown>) => {
      extension = work;
    };
    const response = await this.handle(endpoint, arrival, controller, { logged, arrivedAt, extend }).catch((thrown) => {
      const error = asRequestError(thrown);
      if (signal.aborted) logged.end("cancelled");
      logged.fail(error);
      if (endpoint.body) logged.list();
      return errorResponse(error, endpoint.errorShape ?? openaiError);
    });
    // Monitors and the page ask every second, and would bury the rest.
    const isPoll = ["GET", "HEAD"].includes(method) && (response.status < 400 || endpoint.open);
    void extension.finally(() => {
      this.open.delete(controller);
      if (this.settings.logRequests && !isPoll) log.info(logged.line(method, response.status));
    });
    return response;
  }

  /** Fails every open request, and all that follow. */
  stop(): void {
    this.stopped = new RequestError("unavailable", "the server is stopping");
    for (const request of this.open) request.abort(this.stopped);
  }

  /** Changes a body as the config of its model asks. */
  private filter(body: unknown): void {
    if (!isObject(body) || typeof body.model !== "string") return;
    const filters = this.service.lookUp(body.model)?.filters;
    if (filters) applyFilters(body, body.model, filters);
  }

  private async handle(
    endpoint: Endpoint,
    { request, params = {}, server }: Arrival,
    controller: AbortController,
    record: Pick<Exchange, "logged" | "arrivedAt" | "extend">,
  ): Promise<Response> {
    const refusal = this.access.siteRefusal(request.headers);
    if (refusal) throw refusal;
    if (this.stopped) throw this.stopped;
    const keyDigest = endpoint.open ? undefined : this.access.checkKey(request.headers);
    const { signal } = controller;
    const leave = () => controller.abort(new RequestError("unavailable", "the client left"));
    request.signal.addEventListener("abort", leave, { once: true });
    this.open.add(controller);
    const exchange: Exchange = {
      ...record,
      service: this.service,
      settings: this.settings,
      requests: this.requests,
      path: endpoint.paths[0] ?? "",
      keyDigest,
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
