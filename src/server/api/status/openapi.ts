import { Elysia } from "elysia";
import { version } from "../../../../package.json";
import { type Endpoint, get, type Route } from "../http/endpoint.ts";

const PATH = "/openapi.json";

const RESPONSES = { 200: { description: "Success" }, default: { description: "An error in the route's dialect" } };

/** The OpenAPI document of some endpoints, whose request schemas are the ones that check requests. */
export function openapiEndpoint(endpoints: Route[]): Endpoint {
  return get([PATH], "This document", async () =>
    (await describing(endpoints)).handle(new Request(`http://engine${PATH}`)),
  );
}

/** An app of its own, which never listens: on the server's, the plugin's route would go round the access checks. */
async function describing(endpoints: Route[]) {
  const { openapi } = await import("@elysiajs/openapi");
  const app = new Elysia();
  for (const { method, paths, summary, body, needs } of endpoints) {
    app.route(method, (paths[0] ?? "").replace(/\*$/, ":id"), "", {
      detail: {
        summary,
        description: needs === "admin" ? "Needs an administrator's key." : undefined,
        security: needs === "nothing" ? [] : [{ key: [] }, {}],
        requestBody: body && { content: { "application/json": { schema: body } } },
        responses: RESPONSES,
      },
    });
  }
  const documentation = {
    jsonSchemaDialect: "http://json-schema.org/draft-07/schema#",
    info: { title: "engine", description: "A local LLM server", version },
    components: { securitySchemes: { key: { type: "http", scheme: "bearer" } } },
  } as const;
  return app.use(openapi({ provider: null, specPath: PATH, openapiVersion: "3.1.0", documentation }));
}
