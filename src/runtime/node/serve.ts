import type { Core } from "../core/core.ts";
import { BridgeLibrary, cString } from "../library.ts";
import { NODE_SIGNATURES } from "./signatures.ts";

export const RPC_LIBRARY = "libggml-rpc.so";

export interface NodeOptions {
  /** An IPv4 address and a port. */
  endpoint: string;
  /** ggml's names of devices whose backends are loaded. */
  devices: string[];
  threads: number;
  /** A folder in which to keep the weights that arrive. */
  cache?: string;
}

/** Serves one client after another, and blocks until that fails with a `NativeError`. */
export function serveDevices(core: Core, { endpoint, devices, threads, cache = "" }: NodeOptions): void {
  core.loadBackend(RPC_LIBRARY);
  const node = new BridgeLibrary(core.folder, "node", NODE_SIGNATURES);
  node.bytes(node.call.engine_node_serve(cString(endpoint), cString(devices.join(",")), threads, cString(cache)));
}
