import type { Server } from "bun";
import { isObject } from "../../../common/support/json.ts";
import { log } from "../../../common/support/log.ts";
import { applyFilters } from "../../serving/filters.ts";
import type { Service } from "../../serving/service.ts";
import { openaiError } from "../openai/errors.ts";
import { type Access, type Admission, isGet } from "./access.ts";
import { readJson } from "./body.ts";
import { type Exchange, type Route, unlessAborted } from "./endpoint.ts";
import { asRequestError, errorResponse } from "./errors.ts";
import { refuseForeignGet } from "./sites.ts";

/** Seconds for which a connection may be silent, except while its request waits for the model. */
export const IDLE_SECONDS = 240;

export interface Shared extends Pick<Exchange, "service" | "settings" | "requests"> {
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
    const own = { logged, path, arrivedAt, caller, requireAdmin, request, query, params, signal, extend };
    return handle(route, { ...shared, ...own }, server);
  }

  const response = await attempt().catch((thrown) => {
    const error = asRequestError(thrown);
    if (request.signal.aborted) logged.end("cancelled");
    logged.fail(error);
    if (route.body) logged.list();
    return errorResponse(error, route.errorShape ?? openaiError);
  });
  // Monitors and the page poll every second, and their lines would bury the rest of the log.
  const isPoll = isGet(request.method) && (response.status < 400 || route.needs === "nothing");
  void streaming.finally(() => {
    admission?.close();
    if (shared.settings.logRequests && !isPoll) log.info(logged.line(request.method, response.status));
  });
  return response;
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

/** Changes a body as the config of its model asks. */
function filter(service: Service, body: unknown): void {
  if (!isObject(body) || typeof body.model !== "string") return;
  const filters = service.lookUp(body.model)?.filters;
  if (filters) applyFilters(body, body.model, filters);
}
