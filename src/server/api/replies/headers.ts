import type { Accepted } from "./job.ts";

/** Adds the headers that say which device runs a job, and which of its constraints are not enforced. */
export function withHeaders(response: Response, { replies: [reply] }: Accepted): Response {
  if (!reply) return response;
  const { requestClass, device, reason } = reply.route;
  const fields = Object.entries({ class: requestClass, device, reason });
  const route = fields.flatMap(([name, text]) => (text ? `${name}=${quote(text)}` : []));
  response.headers.set("x-engine-route", route.join(", "));
  const warnings = (reply.warnings ?? []).slice(0, 4).map(quote);
  if (warnings.length > 0) response.headers.set("x-engine-warning", warnings.join(", "));
  return response;
}

// These texts quote policy files and requests, and a header holds only a little printable ASCII.
function quote(text: string): string {
  return JSON.stringify(text.slice(0, 300).replace(/[^ -~]/gu, "?"));
}
