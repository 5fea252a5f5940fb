import type { Elysia } from "elysia";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { isLoopback } from "../../common/support/loopback.ts";
import { Ledger } from "../keys/ledger.ts";
import type { Service } from "../serving/service.ts";
import { createApp } from "./app.ts";
import { Access } from "./http/access.ts";
import { IDLE_SECONDS } from "./http/respond.ts";
import { RequestLog } from "./replies/request-log.ts";
import type { ApiSettings, Keys } from "./settings.ts";

/** How long `stop` lets clients read the last frames of their streams. */
const DRAIN_MS = 500;

export interface Listener {
  url: string;
  port: number;
  /** Also ends the open requests that these keys no longer allow. */
  setKeys(keys: Keys): void;
  /** Ends open requests with an error in their own dialect, then closes the port. */
  stop(): Promise<void>;
}

export async function listen(service: Service, settings: ApiSettings): Promise<Listener> {
  const access = new Access(settings);
  const stopped = new AbortController();
  const ledger = await Ledger.open(settings.usageFolder);
  const app = createApp({ service, settings, access, ledger, requests: new RequestLog() }, stopped.signal);
  const server = bind(app, settings);
  const { host } = settings;
  if (!isLoopback(host) && access.keyless) {
    log.warn(`anyone who can reach ${host} can use this server: set --api-key, or run engine keys add NAME`);
  }
  const port = server.port ?? settings.port;
  return {
    url: `${settings.tls ? "https" : "http"}://${host.includes(":") ? `[${host}]` : host}:${port}`,
    port,
    setKeys: (keys) => access.setKeys(keys),
    async stop() {
      stopped.abort();
      access.stop();
      const deadline = Date.now() + DRAIN_MS;
      do await Bun.sleep(5);
      while (server.pendingRequests > 0 && Date.now() < deadline);
      await Promise.all([server.stop(true), ledger.save()]);
    },
  };
}

function bind(app: Elysia, { host, port, tls }: ApiSettings) {
  try {
    // With `reusePort`, a second server would share the port and nobody would be told.
    // Bun's limit on bodies is lifted because its refusal holds no JSON: `bodyBytes` applies ours.
    app.listen({
      hostname: host,
      port,
      tls,
      reusePort: false,
      idleTimeout: IDLE_SECONDS,
      maxRequestBodySize: Number.MAX_SAFE_INTEGER,
      development: false,
    });
  } catch (error) {
    const busy = error instanceof Error && "code" in error && error.code === "EADDRINUSE";
    if (busy) throw new UserError(`port ${port} on ${host} is in use: stop what holds it, or choose another --port`);
    const suspects = `--host and --port${tls ? ", and the certificate" : ""}`;
    throw new UserError(`cannot listen on ${host}:${port} (${messageOf(error)}): check ${suspects}`);
  }
  if (!app.server) throw new Error("Elysia started no server");
  return app.server;
}
