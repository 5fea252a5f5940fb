import type { Accepted } from "./job.ts";

export function withHeaders(response: Response, accepted: Accepted): Response {
  for (const [name, value] of headersOf(accepted)) response.headers.set(name, value);
  return response;
}

/** The same as comments, for an event stream whose headers went out before the job was accepted. */
export function headerComments(accepted: Accepted): string {
  return headersOf(accepted)
    .map(([name, value]) => `: ${name}: ${value}\n\n`)
    .join("");
}

/** The headers that say which device runs a job, and which of its constraints are not enforced. */
function headersOf({ replies: [reply] }: Accepted): [name: string, value: string][] {
  if (!reply) return [];
  const { requestClass, device, reason } = reply.route;
  const fields = Object.entries({ class: requestClass, device, reason });
  const route = fields.flatMap(([name, text]) => (text ? `${name}=${quote(text)}` : []));
  const headers: [string, string][] = [["x-engine-route", route.join(", ")]];
  const warnings = (reply.warnings ?? []).slice(0, 4).map(quote);
  if (warnings.length > 0) headers.push(["x-engine-warning", warnings.join(", ")]);
  return headers;
}

// These texts quote policy files and requests, and a header holds only a little printable ASCII.
function quote(text: string): string {
  return JSON.stringify(text.slice(0, 300).replace(/[^ -~]/gu, "?"));
}
