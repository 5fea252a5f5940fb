import type { Context } from "../core/context.ts";
import { BridgeLibrary } from "../library.ts";
import { ADAPTERS_SIGNATURES } from "./signatures.ts";

/** The scales of a context's LoRA adapters. */
export class Adapters extends BridgeLibrary<typeof ADAPTERS_SIGNATURES> {
  constructor(
    private readonly context: Context,
    private readonly loadedScales: number[],
  ) {
    super(context.model.core.folder, "adapters", ADAPTERS_SIGNATURES);
  }

  /** Sets the scales for the batches from now on. Setting the present ones again costs nothing. */
  scale(scales = this.loadedScales): void {
    this.bytes(this.call.engine_adapters_scale(this.context.pointer, Float32Array.from(scales)));
  }
}
