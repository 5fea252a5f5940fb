import type { Context } from "../core/context.ts";
import { BridgeLibrary, cString } from "../library.ts";
import type { Operation } from "./operations.ts";
import type { Selection } from "./selection.ts";
import { KERNELS_SIGNATURES } from "./signatures.ts";

export interface Computed {
  values: Float32Array;
  /** The time of one copy of the operation, in the median run. */
  seconds: number;
  /** The upper quartile of the runs' times, divided by the lower quartile. */
  spread: number;
}

/** The tokens from `start` up to `end`. */
export interface TokenGap {
  start: number;
  end: number;
}

/** Our kernels, in a runtime that has them. Devices go by their ggml names. */
export class Kernels extends BridgeLibrary<typeof KERNELS_SIGNATURES> {
  constructor(folder: string) {
    super(folder, "kernels", KERNELS_SIGNATURES);
  }

  /** Must come before a context is made. Returns false if the device can run none of our kernels. */
  select(device: string, selection: Selection): boolean {
    return this.bytes(this.call.engine_kernels_select(cString(device), cString(JSON.stringify(selection)))).length > 0;
  }

  /** From their next pass on, this process's MTP heads on a GPU leave those tokens out. */
  limitDraftVocabulary({ start, end }: TokenGap): void {
    this.call.engine_kernels_limit_drafts(start, end);
  }

  /** Starts reading the rows of an n-gram table that these tokens will need. The first two only start their n-grams. */
  readAhead({ pointer }: Context, tokens: readonly number[]): void {
    this.bytes(this.call.engine_kernels_read_ahead(pointer, Int32Array.from(tokens), tokens.length));
  }

  /** Computes an operation with the kernels of each selection. There are no results if the device lacks a kernel. */
  run(device: string, selections: Selection[], operation: Operation): Computed[] {
    const json = (value: object) => cString(JSON.stringify(value));
    const reply = this.floats(this.call.engine_kernels_run(cString(device), json(operation), json(selections)));
    if (reply.length === 0) return [];
    const size = reply.length / selections.length;
    return selections.map((_, index) => {
      const [lower = 0, seconds = 0, upper = 0] = reply.subarray(index * size);
      return { seconds, spread: upper / lower, values: reply.subarray(index * size + 3, (index + 1) * size) };
    });
  }
}
