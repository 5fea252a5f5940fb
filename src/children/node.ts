import { answerParent } from "../common/ipc/parent.ts";
import type { NodeCalls } from "../common/protocol/node.ts";
import { serveDevices } from "../runtime/node/serve.ts";
import { openDevices } from "../runtime/open-devices.ts";

/** The process that holds a node's devices. */
export function runNodeChild(): Promise<void> {
  return answerParent<NodeCalls>({
    serve: ({ target, ...options }) => serveDevices(openDevices(target, []).core, options),
  });
}
