import type { Metrics } from "../../common/inference/metrics.ts";
import { OutsideChat } from "./chat.ts";
import { OutsideServer } from "./server.ts";
import type { OutsideSpec } from "./spec.ts";

/** Starts an outside server, or takes one that runs. A failure is a `UserError`. */
export async function openOutside(
  name: string,
  spec: OutsideSpec,
  metrics: Metrics,
  signal: AbortSignal,
  claimedPorts: Set<number>,
) {
  const outside = await OutsideServer.start(name, spec, signal, claimedPorts);
  return { outside, chat: new OutsideChat(outside, metrics) };
}
