import { RequestError } from "../../../common/support/errors.ts";
import { get } from "../http/endpoint.ts";
import { openaiError } from "../openai/errors.ts";

export const health = get(["/health", "/v1/health"], "Whether requests can be served now", ({ service, caller }) => {
  const state = service.health();
  if (state.status === "ok") return state;
  // The detail may name a model or a file.
  const detail = caller ? state.detail : `the server's state is "${state.status}"`;
  const body = { ...state, detail, ...openaiError(new RequestError("unavailable", detail)) };
  return Response.json(body, { status: 503, headers: { "retry-after": "1" } });
});

export const metrics = get(["/metrics"], "Prometheus metrics", async ({ service }) => {
  const { registry } = service.metrics;
  const started = `${Math.floor(performance.timeOrigin / 1000)}`;
  const headers = { "content-type": registry.contentType, "Process-Start-Time-Unix": started };
  return new Response(await registry.metrics(), { headers });
});
