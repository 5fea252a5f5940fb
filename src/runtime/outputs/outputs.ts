import type { Context } from "../core/context.ts";
import { BridgeLibrary } from "../library.ts";
import { OUTPUTS_SIGNATURES } from "./signatures.ts";

/** Reads the rows that a context's latest batch left. */
export class Outputs extends BridgeLibrary<typeof OUTPUTS_SIGNATURES> {
  constructor(
    private readonly context: Context,
    private readonly kind: "logits" | "embeddings",
  ) {
    super(context.model.core.folder, "outputs", OUTPUTS_SIGNATURES);
  }

  /** One row after another, for `count` of the batch's tokens from `first` on. */
  rows(first: number, count: number): Float32Array {
    const embeddings = Number(this.kind === "embeddings");
    return this.floats(this.call.engine_outputs(this.context.pointer, first, count, embeddings));
  }
}
