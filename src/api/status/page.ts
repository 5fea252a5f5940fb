import { type Endpoint, get } from "../http/endpoint.ts";

const POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/** The page's files. They need no key, since the page is where a user types one. */
export function pageEndpoints(files: Record<string, { type: string; body: string }>): Endpoint[] {
  return Object.entries(files).map(([path, { type, body }]) => {
    const headers = {
      "content-type": type,
      "content-security-policy": POLICY,
      "x-content-type-options": "nosniff",
      "cache-control": "no-cache",
    };
    return { ...get([path], "A file of the page", () => new Response(body, { headers })), open: true };
  });
}
