import type { Metrics } from "../../common/inference/metrics.ts";
import type { LoadOptions, ServedModel } from "../serving/served-model.ts";
import { OutsideChat } from "./chat.ts";
import { OutsideServer } from "./server.ts";
import type { OutsideSpec } from "./spec.ts";

/** Starts an outside server, or takes one that runs. A failure is a `UserError`. */
export async function openOutside(
  { name, path }: { name: string; path: string },
  spec: OutsideSpec,
  metrics: Metrics,
  { signal, claimedPorts }: LoadOptions,
): Promise<ServedModel> {
  const server = await OutsideServer.start(name, spec, signal, claimedPorts);
  return {
    describe: () => ({ path, url: server.url }),
    health: () => (server.fault ? { status: "failed", detail: server.fault } : { status: "ok" }),
    outdated: () => server.fault,
    whenEnded: (listener) => server.whenEnded(listener),
    stop: () => server.stop(),
    chat: new OutsideChat(server, metrics),
    proxy: server,
  };
}
