import { PAGE_FILES, readPage } from "../../web/files.ts";
import { type Endpoint, get } from "../http/endpoint.ts";

const POLICY =
  "default-src 'self'; img-src 'self' data:; font-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/** The page's files, read when first asked for. */
export function pageEndpoints(): Endpoint[] {
  let page: Promise<Record<string, string>> | undefined;
  return Object.entries(PAGE_FILES).map(([path, type]) => {
    const headers = {
      "content-type": type,
      "content-security-policy": POLICY,
      "x-content-type-options": "nosniff",
      "cache-control": "no-cache",
    };
    const send = async () => {
      page ??= readPage();
      return new Response((await page)[path], { headers });
    };
    return { ...get([path], "A file of the page", send), undocumented: true };
  });
}
