import type { Core } from "../core/core.ts";
import { BridgeLibrary, cString } from "../library.ts";
import { encodeDescription, type NodeDevice } from "./description.ts";
import { NODE_SIGNATURES } from "./signatures.ts";

export const RPC_LIBRARY = "libggml-rpc.so";

/** The folder in which a node keeps the weights that arrive, and the most that it may hold. */
export interface WeightCache {
  folder: string;
  bytes: number;
}

export interface NodeOptions {
  /** An IPv4 address and a port. */
  endpoint: string;
  threads: number;
  cache?: WeightCache;
}

/**
 * Serves one client after another, and blocks until that fails with a `NativeError`. The devices' backends must be
 * loaded.
 */
export function serveDevices(core: Core, devices: NodeDevice[], { endpoint, threads, cache }: NodeOptions): void {
  core.loadBackend(RPC_LIBRARY);
  const node = new BridgeLibrary(core.folder, "node", NODE_SIGNATURES);
  const names = cString(devices.map(({ site }) => site.device.name).join(","));
  const descriptions = cString(devices.map(encodeDescription).join("\n"));
  const { folder = "", bytes = 0 } = cache ?? {};
  node.bytes(node.call.engine_node_serve(cString(endpoint), names, descriptions, threads, cString(folder), bytes));
}
