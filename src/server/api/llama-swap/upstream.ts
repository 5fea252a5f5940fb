import { unescape as percentDecode } from "node:querystring";
import { RequestError } from "../../../common/support/errors.ts";
import { isObject } from "../../../common/support/json.ts";
import { modelNamed } from "../../serving/names.ts";
import type { ModelListing, Service } from "../../serving/service.ts";
import { readBlob, readJson } from "../http/body.ts";
import { type Endpoint, type Exchange, endpoint, type Match, type Matcher, type Route } from "../http/endpoint.ts";
import { withModel } from "../http/leases.ts";
import { forward } from "../outside/forward.ts";

/** A page that is left open keeps asking for such files, and that must not load its model again. */
const STATIC_FILE = /\.(js|json|css|png|gif|jpe?g|ico|txt)$/;

/**
 * The request headers that go to an outside server. The others describe our connection, or hold our own key and
 * cookies.
 */
const PASSED_ON = /^(accept|accept-language|content-type|range|if-.*|anthropic-.*|x-(?!api-key).*)$/;

/**
 * `/upstream/MODEL/PATH` is PATH of that model's own server. For a model of ours, that is one of `ours`.
 * An outside server cannot tell keys apart, so all its routes but `forEveryKey` need an administrator.
 */
export function upstreamEndpoints(match: Matcher, ours: Route[], forEveryKey: Endpoint[]): Endpoint[] {
  async function handle(exchange: Exchange): Promise<object> {
    const { request, service, signal } = exchange;
    const { pathname, search } = new URL(request.url);
    const { model, path } = split(service, pathname.slice("/upstream/".length));
    if (path === "") return Response.redirect(`${pathname}/${search}`, 307);
    if (model.state === "unloaded" && STATIC_FILE.test(path)) {
      throw new RequestError("not_found", `${model.name} is not loaded, and a request for a file does not load it`);
    }
    if (!model.outside) {
      if (path === "/") return Response.redirect("/", 307);
      const found = await match(request.method, path);
      if (found && ours.includes(found.route)) return handleOurs(found, exchange, model.name);
      throw new RequestError("not_found", `${model.name} has no route ${path.slice(0, 200)}`);
    }
    // The spelling must be exact, because the other server may read a path differently than Elysia does.
    const isForEveryKey = forEveryKey.some(({ method, paths }) => method === request.method && paths.includes(path));
    if (!isForEveryKey) exchange.requireAdmin("this route of an outside server");
    // The body goes there unread, and may name any other model that the same server has.
    if (exchange.caller?.named?.models)
      exchange.requireAdmin("/upstream to an outside server, if the key has --models,");
    const body = request.body ? await readBlob(request) : undefined;
    const headers = Object.fromEntries([...request.headers].filter(([name]) => PASSED_ON.test(name)));
    const sent = { method: request.method, headers, body, signal };
    return forward(exchange, model.name, "anything", (server) => server.send(path + search, sent));
  }
  const methods = ["GET", "POST", "PUT", "PATCH", "DELETE"] as const;
  return methods.map((method) => endpoint(method, ["/upstream/*"], "A route of one model's own server", handle));
}

/** A model's name may hold slashes, so the longest that begins the path is taken. */
function split(service: Service, rest: string): { model: ModelListing; path: string } {
  const models = service.list();
  const steps = rest.split("/");
  for (let count = Math.min(steps.length, 16); count > 0; count--) {
    const name = steps.slice(0, count).join("/");
    const asked = percentDecode(name);
    const model = modelNamed(models, service.redirects?.pinned(asked) ?? asked);
    if (model) return { model, path: rest.slice(name.length) };
  }
  throw new RequestError("not_found", `/upstream/${rest.slice(0, 200)} begins with no model: /v1/models lists them`);
}

async function handleOurs({ route, params = {} }: Match, exchange: Exchange, model: string): Promise<object> {
  const [path = ""] = route.paths;
  if (route.needs === "admin") exchange.requireAdmin(`${route.method} ${path}`);
  const given = route.body && (await readJson(exchange.request));
  await withModel(exchange, model, () => {});
  exchange.query.set("model", model);
  return route.handle({ ...exchange, path, params }, isObject(given) ? { ...given, model } : given);
}
