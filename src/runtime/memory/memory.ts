import type { Context } from "../core/context.ts";
import { BridgeLibrary } from "../library.ts";
import { MEMORY_SIGNATURES } from "./signatures.ts";

/** Bytes on one device. The host's memory is `CPU`. */
export interface MemoryUse {
  device: string;
  weights: number;
  kv: number;
  scratch: number;
}

/** What a context and its model take, or would take if the model was loaded for its sizes only. */
export function memoryUse(context: Context): MemoryUse[] {
  const library = new BridgeLibrary(context.model.core.folder, "memory", MEMORY_SIGNATURES);
  return JSON.parse(library.text(library.call.engine_memory_use(context.pointer)));
}
