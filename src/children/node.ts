import { answerParent } from "../ipc/parent.ts";
import type { NodeCalls } from "../protocol/node.ts";
import { serveDevices } from "../runtime/node/serve.ts";
import { openDevices } from "../worker/open-devices.ts";

/** The process that holds a node's devices. */
export function runNodeChild(): Promise<void> {
  return answerParent<NodeCalls>({
    serve: ({ target, ...options }) => serveDevices(openDevices(target, []).core, options),
  });
}
