import type { ImageSpan } from "../../common/inference/generation.ts";
import { RequestError } from "../../common/support/errors.ts";
import { NativeError } from "../../runtime/library.ts";
import { type Canvas, Image } from "../../runtime/vision/image.ts";
import type { Projector } from "../../runtime/vision/projector.ts";
import type { Transfer } from "../scheduler/types.ts";

/** With nothing else to compute, a step waits this long for a tile before it lets new requests in. */
const PATIENCE_MS = 20;

/** What a model needs to see. `refuse` fails one request, which the front then cancels. */
export interface VisionModel extends Canvas {
  projector: Projector;
  refuse(id: number, error: RequestError): void;
}

/** Puts one request's tiles into its slot, as the scheduler asks for those that no cache covers. */
export class ImageFeed {
  /** The image that is being encoded, and how many images come before it in the prompt. */
  private open?: { image: Image; earlier: number };
  private failed = false;

  constructor(
    private readonly vision: VisionModel,
    private readonly spans: readonly ImageSpan[],
  ) {}

  /** Returns whether the tile is in the slot. If it is not ready yet, steps go on and the scheduler asks again. */
  place({ id, index, slot, position }: Extract<Transfer, { kind: "span" }>, idle: boolean): boolean {
    const span = this.spans[index];
    if (this.failed || !span) return false;
    try {
      const image = this.imageOf(span, index);
      if (!image.prepare(span.tile, idle ? PATIENCE_MS : 0)) return false;
      const cells = image.place(this.vision, slot, position);
      if (cells !== span.cells) throw new NativeError(`it took ${cells} tokens instead of ${span.cells}`);
      if (!this.spans[index + 1]?.tile) this[Symbol.dispose]();
      return true;
    } catch (error) {
      if (!(error instanceof NativeError)) throw error;
      this.failed = true;
      this.vision.refuse(id, new RequestError("internal", `an image could not be computed: ${error.message}`));
      return false;
    }
  }

  [Symbol.dispose](): void {
    this.open?.image[Symbol.dispose]();
    this.open = undefined;
  }

  private imageOf({ bytes, start }: ImageSpan, index: number): Image {
    const earlier = this.spans.slice(1, index + 1).filter(({ tile }) => tile === 0).length;
    if (this.open?.earlier !== earlier) this[Symbol.dispose]();
    this.open ??= { image: new Image(this.vision.projector, bytes, earlier, start), earlier };
    return this.open.image;
  }
}

/** Runs a blank picture through an empty slot, and empties it again. */
export function rehearseProjector(projector: Projector, canvas: Canvas): void {
  using image = new Image(projector, new Uint8Array(), 0, 0);
  try {
    while (!image.prepare(0, PATIENCE_MS));
    image.place(canvas, 0, 0);
  } catch (error) {
    // A context may be too small for the picture, and still serve text.
    if (!(error instanceof NativeError)) throw error;
  }
  (canvas.drafted ?? canvas.context).trim(0, 0);
}
