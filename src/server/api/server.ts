import { cors } from "@elysiajs/cors";
import { Elysia } from "elysia";
import { messageOf, RequestError, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { isLoopback } from "../../common/support/loopback.ts";
import type { Service } from "../serving/service.ts";
import { allRoutes } from "./endpoints.ts";
import { Dispatcher, IDLE_SECONDS } from "./http/dispatcher.ts";
import { get, type Route } from "./http/endpoint.ts";
import { HttpError } from "./http/errors.ts";
import type { ApiSettings, Keys } from "./settings.ts";

/** How long `stop` lets clients read the last frames of their streams. */
const DRAIN_MS = 500;

const CORS = {
  methods: "GET, POST",
  exposeHeaders: "retry-after, x-engine-route, x-engine-warning",
  credentials: false,
  maxAge: 600,
};

export interface Listener {
  url: string;
  port: number;
  /** Also ends the open requests that these keys no longer allow. */
  setKeys(keys: Keys): void;
  /** Ends open requests with an error in their own dialect, then closes the port. */
  stop(): Promise<void>;
}

/** Serves the API over a service. */
export async function listen(service: Service, settings: ApiSettings): Promise<Listener> {
  const dispatcher = new Dispatcher(service, settings);
  const stopped = new AbortController();
  const app = route(allRoutes(stopped.signal, settings.page), dispatcher);
  const server = bind(app, settings);
  const { host } = settings;
  if (!isLoopback(host) && dispatcher.keyless) {
    log.warn(`anyone who can reach ${host} can use this server: set --api-key`);
  }
  const port = server.port ?? settings.port;
  return {
    url: `${settings.tls ? "https" : "http"}://${host.includes(":") ? `[${host}]` : host}:${port}`,
    port,
    setKeys: (keys) => dispatcher.setKeys(keys),
    async stop() {
      stopped.abort();
      dispatcher.stop();
      const deadline = Date.now() + DRAIN_MS;
      do await Bun.sleep(5);
      while (server.pendingRequests > 0 && Date.now() < deadline);
      await server.stop(true);
    },
  };
}

function route(endpoints: Route[], dispatcher: Dispatcher): Elysia {
  const app = new Elysia();
  const isForeign = ({ headers }: Request) => dispatcher.siteRefusal(headers) !== undefined;
  // The plugin would answer a foreign page's preflight, where the dispatcher says which flag lets that page in.
  app.onRequest(({ request, server }) => {
    if (request.method !== "OPTIONS" || !isForeign(request)) return;
    return dispatcher.dispatch(fallback(endpoints, request.method, ""), { request, server });
  });
  app.use(cors({ ...CORS, origin: (request) => request.headers.has("origin") && !isForeign(request) }));
  // Bodies are read and checked by the dispatcher: Elysia's own errors are in no dialect's shape.
  const unparsed = { parse: "none" } as const;
  for (const endpoint of endpoints) {
    for (const path of endpoint.paths) {
      app.route(
        endpoint.method,
        path,
        ({ request, params, server }) => dispatcher.dispatch(endpoint, { request, params, server }),
        unparsed,
      );
    }
  }
  app.all(
    "*",
    ({ request, path, server }) => dispatcher.dispatch(fallback(endpoints, request.method, path), { request, server }),
    unparsed,
  );
  return app;
}

/** Says what is wrong with the path. */
function fallback(endpoints: Route[], method: string, path: string): Route {
  const endpoint = get([path], "No such route", () => {
    const other = endpoints.find(({ paths }) => paths.includes(path));
    if (other) throw new HttpError(405, `${path} takes ${other.method}, not ${method}`);
    throw new RequestError("not_found", `there is no route ${path.slice(0, 200)}: /openapi.json lists them`);
  });
  return { ...endpoint, needs: "key", onlyLooks: true };
}

function bind(app: Elysia, { host, port, tls }: ApiSettings) {
  try {
    // With `reusePort` a second server would share the port in silence. Bun's own body limit answers without JSON.
    const unlimited = Number.MAX_SAFE_INTEGER;
    app.listen({
      hostname: host,
      port,
      tls,
      reusePort: false,
      idleTimeout: IDLE_SECONDS,
      maxRequestBodySize: unlimited,
      development: false,
    });
  } catch (error) {
    const busy = error instanceof Error && "code" in error && error.code === "EADDRINUSE";
    if (busy) throw new UserError(`port ${port} on ${host} is in use: stop what holds it, or choose another --port`);
    throw new UserError(
      `cannot listen on ${host}:${port} (${messageOf(error)}): check --host and --port${tls ? ", and the certificate" : ""}`,
    );
  }
  if (!app.server) throw new Error("Elysia started no server");
  return app.server;
}
