import { RequestError } from "../../../common/support/errors.ts";
import type { NamedKey } from "../../keys/named-keys.ts";
import type { ApiSettings, Keys } from "../settings.ts";
import type { Exchange, Route } from "./endpoint.ts";
import { HttpError } from "./errors.ts";
import { type Caller, KeyRing, keyRefusal } from "./keys.ts";
import { Sites } from "./sites.ts";

/** The right of one request to be served. It is withdrawn by aborting `signal`. */
export interface Admission extends Pick<Exchange, "signal" | "requireAdmin"> {
  /** Call it when the response has ended. */
  close(): void;
}

/** What an open request showed and what it needed, so that it can be checked again when the keys change. */
interface Terms {
  headers: Headers;
  caller?: Caller;
  needs: Route["needs"];
}

/** Decides who may call a route, and ends the open requests that may no longer go on. */
export class Access {
  private readonly keys: KeyRing;
  private readonly sites: Sites;
  private readonly open = new Map<AbortController, Terms>();
  private stopped?: RequestError;

  constructor(settings: ApiSettings) {
    this.keys = new KeyRing(settings);
    this.sites = new Sites(settings);
  }

  get keyless(): boolean {
    return this.keys.isOpen;
  }

  get namedKeys(): NamedKey[] {
    return this.keys.named;
  }

  identify(headers: Headers): Caller | undefined {
    return this.keys.identify(headers);
  }

  siteRefusal(headers: Headers): HttpError | undefined {
    return this.sites.refusal(headers, this.keyless);
  }

  /** Whether a foreign page may have caused this request. Only GET and HEAD can come from a page with no `Origin`. */
  mayBeForeignGet({ method, headers }: Request): boolean {
    return isGet(method) && this.sites.mayBeForeign(headers);
  }

  /** Throws unless the caller's key opens the route. */
  admit(route: Route, request: Request, caller?: Caller): Admission {
    if (this.stopped) throw this.stopped;
    const terms: Terms = { headers: request.headers, caller, needs: route.needs };
    const requireAdmin = (what: string) => {
      if (!caller?.admin) throw new HttpError(403, `${what} needs an administrator's API key`);
      terms.needs = "admin";
    };
    if (route.needs !== "nothing" && !caller) throw keyRefusal(request.headers);
    if (route.needs === "admin") requireAdmin(`${route.method} ${route.paths[0]}`);
    const controller = new AbortController();
    const leave = () => controller.abort(new RequestError("unavailable", "the client left"));
    request.signal.addEventListener("abort", leave, { once: true });
    this.open.set(controller, terms);
    return { signal: controller.signal, requireAdmin, close: () => this.open.delete(controller) };
  }

  /** Also ends the open requests that the new keys do not allow, since a stream such as the log's never ends by itself. */
  setKeys(keys: Keys): void {
    this.keys.set(keys);
    for (const [request, { headers, caller, needs }] of this.open) {
      const allowed = this.keys.identify(headers) === caller && (needs !== "admin" || caller?.admin);
      if (needs !== "nothing" && !allowed) request.abort(new HttpError(401, "the server's API keys have changed"));
    }
  }

  /** Fails every open request, and all that follow. */
  stop(): void {
    this.stopped = new RequestError("unavailable", "the server is stopping");
    for (const request of this.open.keys()) request.abort(this.stopped);
  }
}

export function isGet(method: string): boolean {
  return method === "GET" || method === "HEAD";
}
