import type { Server } from "bun";
import { isObject } from "../../../common/support/json.ts";
import { log } from "../../../common/support/log.ts";
import { applyFilters } from "../../serving/filters.ts";
import { redirected, type Service } from "../../serving/service.ts";
import { openaiError } from "../openai/errors.ts";
import type { LoggedRequest } from "../replies/request-log.ts";
import { type Access, type Admission, isGet } from "./access.ts";
import { withinAllowance } from "./allowance.ts";
import { readJson } from "./body.ts";
import { type Exchange, type Route, unlessAborted } from "./endpoint.ts";
import { asRequestError, errorResponse } from "./errors.ts";
import { offeredKeys } from "./keys.ts";
import { withModelKeys } from "./model-keys.ts";
import { refuseForeignGet } from "./sites.ts";

/** Seconds for which a connection may be silent, except while its request waits for the model. */
export const IDLE_SECONDS = 240;

export interface Shared extends Pick<Exchange, "service" | "settings" | "requests" | "ledger"> {
  access: Access;
}

/** The part of Elysia's context that a route needs. */
interface Arrival {
  request: Request;
  params?: Exchange["params"];
  server: Pick<Server<unknown>, "timeout"> | null;
}

/** Checks a request's access, reads its body, runs the route's handler and logs the outcome. It never rejects. */
export async function respond(
  { access, ...shared }: Shared,
  route: Route,
  { request, params = {}, server }: Arrival,
): Promise<Response> {
  const arrivedAt = performance.now();
  const [path = ""] = route.paths;
  const caller = access.identify(request.headers);
  const logged = shared.requests.begin(path, arrivedAt, caller);
  const id = requestId(request.headers);
  // Anthropic's libraries read the second name.
  const replyHeaders = new Headers({ "x-request-id": id, "request-id": id });
  let admission: Admission | undefined;
  let streaming: Promise<unknown> = Promise.resolve();
  const extend = (work: Promise<unknown>) => {
    streaming = work;
  };

  async function attempt(): Promise<Response> {
    const refusal = access.siteRefusal(request.headers);
    if (refusal) throw refusal;
    if (!route.onlyLooks && access.mayBeForeignGet(request)) return refuseForeignGet(request);
    admission = access.admit(route, request, caller);
    const { signal, requireAdmin } = admission;
    const query = new URLSearchParams(request.url.split("?")[1]);
    const own = { logged, path, arrivedAt, caller, requireAdmin, request, replyHeaders, query, params, signal, extend };
    const service = access.keyless
      ? withModelKeys(shared.service, request.headers)
      : withinAllowance(shared.service, caller, shared.ledger);
    return handle(route, { ...shared, ...own, service, namedKeys: access.namedKeys }, server);
  }

  const response = await attempt().catch((thrown) => {
    const error = asRequestError(thrown);
    if (request.signal.aborted) logged.end("cancelled");
    logged.fail(error);
    // The page finds out that it needs a key by asking for `/activity`, which is no fault to show.
    if (path !== "/activity" && path !== "/favicon.ico") logged.list();
    return errorResponse(error, route.errorShape ?? openaiError);
  });
  for (const [name, value] of replyHeaders) response.headers.set(name, value);
  // Monitors and the page poll every second, and their lines would bury the rest of the log.
  const pageLacksKey = path === "/activity" && offeredKeys(request.headers).length === 0;
  const isPoll = isGet(request.method) && (response.status < 400 || route.needs === "nothing" || pageLacksKey);
  void streaming.finally(() => {
    admission?.close();
    charge(shared, logged);
    if (shared.settings.logRequests && !isPoll) log.info(`${logged.line(request.method, response.status)}, id ${id}`);
  });
  return response;
}

/** The client's own id, if it is one word of printable ASCII and so can stand in a header and in the log. */
function requestId(headers: Headers): string {
  const given = headers.get("x-request-id") ?? "";
  return /^[!-~]{1,200}$/.test(given) ? given : `req_${crypto.getRandomValues(new Uint8Array(8)).toHex()}`;
}

/** Adds a finished request to the usage of its key. */
function charge({ ledger, service }: Pick<Shared, "ledger" | "service">, { cost }: LoggedRequest): void {
  if (!cost) return;
  ledger.record(cost);
  const labels = { key: cost.key, model: cost.model };
  service.metrics.keyRequests.inc(labels);
  for (const kind of ["prompt", "cached", "generated"] as const) {
    service.metrics.keyTokens.inc({ ...labels, kind }, cost[`${kind}_tokens`]);
  }
}

async function handle(route: Route, exchange: Exchange, server: Arrival["server"]): Promise<Response> {
  const { request, signal, service } = exchange;
  try {
    const body = route.body && (await unlessAborted(signal, readJson(request)));
    filter(service, body);
    server?.timeout(request, 0);
    const result = await unlessAborted(signal, route.handle(exchange, body));
    return result instanceof Response ? result : Response.json(result);
  } finally {
    // A stream's heartbeats keep it within this limit. The limit frees the buffers of a client that has stopped reading.
    server?.timeout(request, IDLE_SECONDS);
  }
}

/** Changes a body as the config of its model asks, once its name has been followed to that model. */
function filter(service: Service, body: unknown): void {
  if (!isObject(body) || typeof body.model !== "string") return;
  const name = redirected(service, body.model);
  body.model = name;
  const filters = service.lookUp(name)?.filters;
  if (filters) applyFilters(body, name, filters);
}
