import type { AnyElysia, DocumentDecoration } from "elysia";
import { version } from "../../../../package.json";
import { type Endpoint, get, type Route } from "../http/endpoint.ts";

const OPENAPI = "3.1.0";

const RESPONSES = { 200: { description: "Success" }, default: { description: "An error in the route's dialect" } };

/** OpenAPI has no wildcards, so the document calls the rest of such a path `id`. */
const WILDCARD = { name: "id", in: "path", required: true, schema: { type: "string" } } as const;

/** The entry of a route in the document. Its request schema is the one that checks requests. */
export function detailOf({ paths: [path = ""], summary, body, needs, undocumented }: Route): DocumentDecoration {
  return {
    hide: undocumented,
    summary,
    description: needs === "admin" ? "Needs an administrator's key." : undefined,
    security: needs === "nothing" ? [] : [{ key: [] }, {}],
    parameters: path.endsWith("*") ? [WILDCARD] : undefined,
    requestBody: body && { content: { "application/json": { schema: body } } },
    responses: RESPONSES,
  };
}

/** Serves the document of an app. The plugin's own route is not used: it would need no key, and load at start-up. */
export function openapiEndpoint(app: AnyElysia): Endpoint {
  return { ...get(["/openapi.json"], "This document", () => documentOf(app)), undocumented: true };
}

async function documentOf(app: AnyElysia): Promise<object> {
  const { toOpenAPISchema } = await import("@elysiajs/openapi/openapi");
  const { paths, components } = toOpenAPISchema(app, undefined, undefined, undefined, OPENAPI);
  for (const item of Object.values(paths)) {
    for (const operation of [item?.get, item?.post, item?.put, item?.patch, item?.delete]) {
      if (operation) operation.operationId = operation.operationId?.replace("*", "ById");
    }
  }
  return {
    openapi: OPENAPI,
    jsonSchemaDialect: "http://json-schema.org/draft-07/schema#",
    info: { title: "engine", description: "A local LLM server", version },
    paths: Object.fromEntries(Object.entries(paths).map(([path, item]) => [path.replace("*", "{id}"), item])),
    components: { ...components, securitySchemes: { key: { type: "http", scheme: "bearer" } } },
  };
}
