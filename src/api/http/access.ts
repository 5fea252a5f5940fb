import { createHash, timingSafeEqual } from "node:crypto";
import { isIP } from "node:net";
import { hostname } from "node:os";
import type { ApiSettings } from "../settings.ts";
import { HttpError } from "./errors.ts";

/** Whether a host name or address can only mean this machine. */
export function isLoopback(host: string): boolean {
  return /^(?:(?:.+\.)?localhost\.?|127(?:\.\d+){3}|::1|\[::1\])$/i.test(host);
}

/** Decides who may call the API. */
export class Access {
  private keys: Buffer[];
  private readonly hosts: string[];
  private readonly origins: string[];
  private readonly checksHost: boolean;

  constructor({ host, apiKeys, allowedHosts, allowedOrigins }: ApiSettings) {
    this.keys = apiKeys.map(digest);
    this.hosts = [...allowedHosts, hostname(), `${hostname()}.local`].map(hostName);
    this.origins = allowedOrigins.map((origin) => origin.toLowerCase().replace(/\/$/, ""));
    this.checksHost = (isLoopback(host) || allowedHosts.length > 0) && !allowedHosts.includes("*");
  }

  setKeys(apiKeys: string[]): void {
    this.keys = apiKeys.map(digest);
  }

  /** The refusal of what a foreign web page could make a browser send: a rebound DNS name, or a cross-site call. */
  siteRefusal(headers: Headers): HttpError | undefined {
    const host = headers.get("host")?.toLowerCase() ?? "localhost";
    const name = hostName(host);
    // Only a name can be rebound, and only by its owner. A proxy such as llama-swap passes on its client's `Host`.
    const isAddress = isIP(name.replace(/^\[|\]$/g, "")) !== 0;
    if (this.checksHost && !isAddress && !isLoopback(name) && !this.hosts.includes(name)) {
      return new HttpError(403, `the host name ${name} is not allowed: start the server with --allow-host ${name}`);
    }
    const origin = headers.get("origin")?.toLowerCase();
    if (origin === undefined || this.origins.includes("*") || this.origins.includes(origin)) return;
    const site = URL.parse(origin);
    if (site && (site.host === host || (isLoopback(name) && isLoopback(site.hostname)))) return;
    return new HttpError(403, `pages from ${origin} are not allowed: start the server with --allow-origin ${origin}`);
  }

  /** Returns the digest of the request's key, if the server has keys. */
  checkKey(headers: Headers): string | undefined {
    if (this.keys.length === 0) return undefined;
    const offered = [headers.get("authorization")?.replace(/^bearer\s+/i, ""), headers.get("x-api-key")];
    // Digests have one length, so the comparison gives away neither a key's content nor its size.
    const digests = offered.flatMap((key) => (key ? [digest(key)] : []));
    const known = digests.find((given) => this.keys.some((key) => timingSafeEqual(key, given)));
    if (known) return known.toString("hex");
    const problem = digests.length > 0 ? "the API key is wrong" : "an API key is required";
    throw new HttpError(401, `${problem}: send it as "Authorization: Bearer KEY" or "x-api-key: KEY"`);
  }
}

function digest(key: string): Buffer {
  return createHash("sha256").update(key).digest();
}

function hostName(host: string): string {
  return URL.parse(`http://${host}`)?.hostname ?? host;
}
