import { RequestError } from "../../support/errors.ts";
import { type Endpoint, get } from "../http/endpoint.ts";
import { openaiError } from "../openai/errors.ts";

export const health: Endpoint = {
  ...get(["/health", "/v1/health"], "Whether requests can be served now", ({ service }) => {
    const state = service.health();
    if (state.status === "ok") return state;
    const body = { ...state, ...openaiError(new RequestError("unavailable", state.detail)) };
    return Response.json(body, { status: 503, headers: { "retry-after": "1" } });
  }),
  open: true,
};

export const metrics = get(["/metrics"], "Prometheus metrics", async ({ service }) => {
  const { registry } = service.metrics;
  const started = `${Math.floor(performance.timeOrigin / 1000)}`;
  const headers = { "content-type": registry.contentType, "Process-Start-Time-Unix": started };
  return new Response(await registry.metrics(), { headers });
});
