import { Type } from "@sinclair/typebox";
import { isObject } from "../../../common/support/json.ts";
import { redirected } from "../../serving/service.ts";
import { readForm } from "../http/body.ts";
import { type Endpoint, type Exchange, endpoint, get, post } from "../http/endpoint.ts";
import { forward } from "./forward.ts";

/** For a model that is an outside server, the endpoint's body goes there as it is, with fields that we do not know. */
export function passedThrough(ours: Endpoint): Endpoint {
  return passedTo(undefined, ours);
}

/** The same, where the outside server has the route under another `path`. */
export function passedTo(path: string | undefined, ours: Endpoint): Endpoint {
  return {
    ...ours,
    handle(exchange, body) {
      const model = isObject(body) && typeof body.model === "string" ? body.model : undefined;
      if (!isObject(body) || !exchange.service.lookUp(model)?.outside) return ours.handle(exchange, body);
      return forward(exchange, model, "json", (server) => server.post(path ?? exchange.path, body, exchange.signal));
    },
  };
}

const Named = Type.Object({ model: Type.Optional(Type.String()) });

const byJson = (path: string, summary: string) =>
  post([path], `${summary}, on an outside server`, Named, (exchange, body) =>
    forward(exchange, body.model, "anything", (server) => server.post(path, body, exchange.signal)),
  );

const byQuery = (path: string, summary: string) =>
  get([path], `${summary}, on an outside server`, (exchange) => {
    const { service, query, signal } = exchange;
    const model = redirected(service, query.get("model") ?? "");
    return forward(exchange, model, "anything", (server) => {
      query.set("model", server.model ?? model);
      return server.send(`${path}?${query}`, { signal });
    });
  });

/** Reads a request's form, and follows the name of its model as for a JSON body. */
export async function readModelForm({ request, service }: Exchange): Promise<FormData> {
  const form = await readForm(request);
  if (form.has("model")) form.set("model", redirected(service, `${form.get("model")}`));
  return form;
}

/** Has the outside server that a form names answer it. */
export function forwardForm(exchange: Exchange, form: FormData): Promise<Response> {
  return forward(exchange, form.get("model")?.toString(), "anything", (server) => {
    if (server.model) form.set("model", server.model);
    return server.send(exchange.path, { method: "POST", body: form, signal: exchange.signal });
  });
}

/** The routes that only outside servers answer. */
export const outsideOnly = [
  byJson("/v1/audio/speech", "Speak a text"),
  byQuery("/v1/audio/voices", "List the voices"),
  byJson("/v1/audio/voices", "Add a voice"),
  byQuery("/sdapi/v1/loras", "List the LoRA adapters for images"),
  byJson("/v1/images/generations", "Draw an image"),
  byJson("/sdapi/v1/txt2img", "Draw an image"),
  byJson("/sdapi/v1/img2img", "Change an image"),
  endpoint("POST", ["/v1/images/edits"], "Change an image, on an outside server", async (exchange) =>
    forwardForm(exchange, await readModelForm(exchange)),
  ),
];
