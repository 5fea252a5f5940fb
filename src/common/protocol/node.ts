import type { NativeDevice } from "../../runtime/core/core.ts";
import type { NodeOptions } from "../../runtime/node/serve.ts";
import type { Target } from "./load.ts";

export interface NodeJob extends NodeOptions {
  target: Target;
  devices: NativeDevice[];
}

/** The call to the process that holds a node's devices. It is answered only by a failure. */
export interface NodeCalls {
  serve(job: NodeJob): void;
}
