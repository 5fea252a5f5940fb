import { isIP } from "node:net";
import { hostname } from "node:os";
import { isLoopback } from "../../../common/support/loopback.ts";
import type { ApiSettings } from "../settings.ts";
import { HttpError } from "./errors.ts";

/**
 * Every browser names its engine in `User-Agent`, which no page can change. PowerShell also says Mozilla, but names no
 * engine.
 */
const BROWSER = /AppleWebKit\/|Gecko\/|Trident\//;

/** Names that public DNS does not hold, so that the owner of a page cannot point one at this machine. */
const PRIVATE_NAME = /^[^.]+$|\.(local|lan|internal|home\.arpa)$/;

/** Keeps foreign web pages from using the server through their visitors' browsers. */
export class Sites {
  private readonly hosts: string[];
  private readonly origins: string[];
  private readonly checksEveryHost: boolean;

  constructor({ host, allowedHosts, allowedOrigins }: ApiSettings) {
    this.hosts = [...allowedHosts, hostname(), `${hostname()}.local`].map(hostName);
    this.origins = allowedOrigins.map((origin) => origin.toLowerCase().replace(/\/$/, ""));
    this.checksEveryHost = isLoopback(host) || allowedHosts.length > 0;
  }

  /**
   * Refuses a cross-site call, or a host name that may come from DNS rebinding. `keyless` is whether the server has no
   * keys.
   */
  refusal(headers: Headers, keyless: boolean): HttpError | undefined {
    const host = hostOf(headers);
    const name = hostName(host);
    const origin = headers.get("origin")?.toLowerCase();
    // On a network, programs may use any host name. Only browsers are checked there, and only if no key keeps foreign
    // pages out.
    const mayBeRebound = keyless && isBrowser(headers) && !PRIVATE_NAME.test(name);
    if ((this.checksEveryHost || mayBeRebound) && !this.isOurs(name)) {
      return new HttpError(403, `the host name ${name} is not allowed: start the server with --allow-host ${name}`);
    }
    if (origin === undefined || this.origins.includes("*") || this.origins.includes(origin)) return;
    const site = URL.parse(origin);
    if (site && (site.host === host || (isLoopback(name) && isLoopback(site.hostname)))) return;
    return new HttpError(403, `pages from ${origin} are not allowed: start the server with --allow-origin ${origin}`);
  }

  /**
   * Whether a foreign page may have caused a GET that `refusal` let pass. An image, a frame or a link sends no `Origin`.
   * Over plain HTTP to another name than loopback's it sends no `Sec-Fetch-Site` either, and the page can withhold the
   * `Referer`. So a browser has to show that the request comes from here, and only a program is taken on trust.
   */
  mayBeForeign(headers: Headers): boolean {
    if (headers.has("origin") || this.origins.includes("*")) return false;
    const site = headers.get("sec-fetch-site");
    // "none" marks a browser extension's call, which is trusted. It also marks a navigation or a prefetch, which
    // another site may have redirected here.
    if (site === "none") return headers.get("sec-fetch-mode") === "navigate" || headers.has("sec-purpose");
    if (site) return site !== "same-origin";
    const page = URL.parse(headers.get("referer") ?? "");
    return isBrowser(headers) && !(page && (page.host === hostOf(headers) || this.origins.includes(page.origin)));
  }

  /**
   * Any address is accepted, since DNS rebinding needs a name. A proxy such as llama-swap passes on its client's
   * `Host`.
   */
  private isOurs(name: string): boolean {
    const isAddress = isIP(name.replace(/^\[|\]$/g, "")) !== 0;
    return isAddress || isLoopback(name) || this.hosts.includes(name) || this.hosts.includes("*");
  }
}

/**
 * Refuses a GET that a foreign page may have caused. A user who typed the address looks the same, so a browser gets a
 * page with a link to it. A click on that link is a same-origin request, and no other page can frame it.
 */
export function refuseForeignGet({ headers }: Request): Response {
  if (!headers.get("accept")?.startsWith("text/html")) {
    throw new HttpError(403, "this route can load or unload models, so a page may ask for it only with an Origin");
  }
  const page = `<!doctype html><meta name="referrer" content="same-origin"><title>engine</title>
<p>This address can load or unload models, and another site may have sent you here.
<p><a href="">Open it</a>`;
  const policy = "default-src 'none'; frame-ancestors 'none'";
  return new Response(page, {
    status: 403,
    headers: { "content-type": "text/html; charset=utf-8", "content-security-policy": policy },
  });
}

function isBrowser(headers: Headers): boolean {
  return BROWSER.test(headers.get("user-agent") ?? "");
}

function hostOf(headers: Headers): string {
  return headers.get("host")?.toLowerCase() ?? "localhost";
}

function hostName(host: string): string {
  return URL.parse(`http://${host}`)?.hostname ?? host;
}
