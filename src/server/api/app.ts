import { cors } from "@elysiajs/cors";
import { Elysia } from "elysia";
import type { RequestError } from "../../common/support/errors.ts";
import { allRoutes, looking } from "./endpoints.ts";
import { get, type Match, type Route } from "./http/endpoint.ts";
import { HttpError, NoRoute } from "./http/errors.ts";
import { respond, type Shared } from "./http/respond.ts";
import { detailOf, openapiEndpoint } from "./status/openapi.ts";

const CORS = {
  methods: "GET, POST",
  exposeHeaders: "retry-after, x-request-id, x-engine-route, x-engine-warning",
  credentials: false,
  maxAge: 600,
};

/**
 * Elysia is told to leave bodies alone. They are read after the access checks and in slices, so that a large one stalls
 * no other request, and their errors need the shape of the route's dialect.
 */
const HIDDEN = { parse: "none", detail: { hide: true } } as const;

/** The Elysia app of a server that runs until `stopped`. It matches every path, and is the source of `/openapi.json`. */
export function createApp(shared: Shared, stopped: AbortSignal): Elysia {
  const app = new Elysia();
  const isForeign = ({ headers }: Request) => shared.access.siteRefusal(headers) !== undefined;
  // The plugin would answer a foreign page's preflight with 204. Our refusal names the flag that lets the page in.
  app.onRequest(({ request, server }) => {
    if (request.method !== "OPTIONS" || !isForeign(request)) return;
    return respond(shared, noRoute(""), { request, server });
  });
  app.use(cors({ ...CORS, origin: (request) => request.headers.has("origin") && !isForeign(request) }));

  // Elysia has no call that only matches a path, so `match` sends it a request that the route records and does not serve.
  const queries = new WeakMap<Request, { found?: Match }>();
  async function match(method: string, path: string): Promise<Match | undefined> {
    const request = new Request(`http://localhost${path}`, { method });
    const query: { found?: Match } = {};
    queries.set(request, query);
    await app.handle(request);
    return query.found;
  }
  function add(method: string, path: string, routeOf: (path: string, method: string) => Route, options: object) {
    app.route(
      method,
      path,
      ({ request, params, path, server }) => {
        const route = routeOf(path, request.method);
        const query = queries.get(request);
        if (!query) return respond(shared, route, { request, params, server });
        query.found = { route, params };
        return new Response();
      },
      options,
    );
  }

  const routes = [...allRoutes(stopped, shared.settings.page, match), ...looking("key", [openapiEndpoint(app)])];
  for (const route of routes) {
    for (const path of route.paths) {
      add(route.method, path, () => route, path === route.paths[0] ? { ...HIDDEN, detail: detailOf(route) } : HIDDEN);
    }
  }
  for (const [path, taken] of Map.groupBy(app.routes, ({ path }) => path)) {
    const methods = taken.map(({ method }) => method).filter((method) => method !== "OPTIONS");
    if (methods.length > 0) add("ALL", path, (asked, method) => wrongMethod(asked, method, methods), HIDDEN);
  }
  add("ALL", "*", noRoute, HIDDEN);
  return app;
}

function noRoute(path: string): Route {
  return refusing(path, new NoRoute(path));
}

function wrongMethod(path: string, method: string, taken: string[]): Route {
  return refusing(path, new HttpError(405, `${path.slice(0, 200)} takes ${taken.join(" or ")}, not ${method}`));
}

/** A refusal passes the access checks like any route, so that only a caller with a key learns which routes there are. */
function refusing(path: string, refusal: RequestError): Route {
  return { ...get([path], "No such route", () => Promise.reject(refusal)), needs: "key", onlyLooks: true };
}
