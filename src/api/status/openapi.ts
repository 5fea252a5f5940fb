import { version } from "../../../package.json";
import { type Endpoint, get } from "../http/endpoint.ts";

/** The OpenAPI document of some endpoints, whose request schemas are the ones that check requests. */
export function openapiEndpoint(endpoints: Endpoint[]): Endpoint {
  return get(["/openapi.json"], "This document", () => ({
    openapi: "3.1.0",
    jsonSchemaDialect: "http://json-schema.org/draft-07/schema#",
    info: { title: "engine", version },
    components: { securitySchemes: { key: { type: "http", scheme: "bearer" } } },
    paths: Object.fromEntries(endpoints.map(pathEntry)),
  }));
}

function pathEntry({ method, paths: [first = ""], summary, body, open }: Endpoint): [string, object] {
  const path = first.replace(/(?::id|\*)$/, "{id}");
  const operation = {
    summary,
    security: open ? [] : [{ key: [] }, {}],
    parameters: path === first ? [] : [{ name: "id", in: "path", required: true, schema: { type: "string" } }],
    requestBody: body && { content: { "application/json": { schema: body } } },
    responses: { 200: { description: "Success" }, default: { description: "An error in the route's dialect" } },
  };
  return [path, { [method.toLowerCase()]: operation }];
}
