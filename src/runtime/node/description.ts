import { version } from "../../../package.json";
import type { ShapeProfile } from "../../common/inference/profile.ts";
import { attempt } from "../../common/support/attempt.ts";
import type { Core } from "../core/core.ts";
import { BridgeLibrary, cString } from "../library.ts";
import type { Site } from "../probes/verdict.ts";
import { NODE_SIGNATURES } from "./signatures.ts";

/** What a node tells a server about one of its devices. ggml's RPC backend calls them all GPUs, and says no more. */
export interface NodeDevice {
  site: Site;
  /**
   * Whether it can run our kernels. The node itself has probed a CPU's, to a `pass` or a `fail`. A GPU's probes depend on
   * the model, so they are left to the server.
   */
  kernels: "none" | "pass" | "fail" | "unprobed";
  /** Absent for a device that compiles nothing at run time. */
  shapes?: ShapeProfile;
  /** Changes when the node's caches of compiled kernels are emptied. */
  cacheGeneration: string;
}

/** The description as it is sent: one line of JSON. */
export function encodeDescription(device: NodeDevice): string {
  return JSON.stringify({ version, device });
}

/**
 * Asks a connected node about a device. There is no answer from another version of engine, whose kernels may take
 * other operands, or from a node on an added runtime.
 */
export function describeNodeDevice(core: Core, name: string): NodeDevice | undefined {
  const node = new BridgeLibrary(core.folder, "node", NODE_SIGNATURES);
  const text = node.text(node.call.engine_node_describe(cString(name)));
  const sent: { version?: string; device?: NodeDevice } | undefined = attempt(() => JSON.parse(text));
  return sent?.version === version ? sent.device : undefined;
}
