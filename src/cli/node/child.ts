import type { Target } from "../../protocol/worker.ts";
import { type NodeOptions, serveDevices } from "../../runtime/node/serve.ts";
import { messageOf, UserError } from "../../support/errors.ts";
import { openDevices } from "../../worker/open-devices.ts";

export interface NodeJob extends NodeOptions {
  target: Target;
}

/** The process that holds a node's devices. Its job comes on standard input. */
export async function runNodeChild(): Promise<void> {
  const { target, ...options }: NodeJob = await Bun.stdin.json();
  try {
    serveDevices(openDevices(target, []).core, options);
  } catch (error) {
    throw new UserError(messageOf(error));
  }
}
