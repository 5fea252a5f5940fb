import type { Pointer } from "bun:ffi";
import type { Context } from "../core/context.ts";
import type { DraftedContext } from "../draft/drafted-context.ts";
import type { Projector } from "./projector.ts";

/** The context that an image's tiles are computed into, and the drafter that must see them too. */
export interface Canvas {
  context: Context;
  drafted?: DraftedContext;
}

/** An image on its way into a slot, a tile at a time. Its file is decoded once. A failed call throws a `NativeError`. */
export class Image {
  private readonly library: Projector["library"];
  private readonly pointer: Pointer;

  /** `earlier` images stand before it in its prompt, where it begins at the cell `start`. An empty file is a blank picture. */
  constructor({ library, pointer }: Projector, file: Uint8Array, earlier: number, start: number) {
    this.library = library;
    this.pointer = library.pointer(library.call.engine_image_open(pointer, file, file.length, earlier, start));
  }

  /** Has another thread get a tile ready, and returns whether it was ready within the time. */
  prepare(tile: number, milliseconds: number): boolean {
    return this.library.integers(this.library.call.engine_image_prepare(this.pointer, tile, milliseconds))[0] === 1;
  }

  /** Computes the tile that is ready, and returns its cells. */
  place({ context, drafted }: Canvas, slot: number, position: number): number {
    const follower = drafted?.pointer ?? null;
    const status = this.library.call.engine_image_place(this.pointer, context.pointer, follower, slot, position);
    return this.library.integers(status)[0] ?? 0;
  }

  [Symbol.dispose](): void {
    this.library.call.engine_image_free(this.pointer);
  }
}
