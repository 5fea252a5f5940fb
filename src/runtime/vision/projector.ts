import type { Pointer } from "bun:ffi";
import type { PromptPart } from "../../common/inference/generation.ts";
import type { ModelSettings } from "../../common/inference/settings.ts";
import type { Model } from "../core/model.ts";
import { encodeOptions } from "../core/options.ts";
import { BridgeLibrary } from "../library.ts";
import { VISION_SIGNATURES } from "./signatures.ts";

export interface ProjectorOptions extends Pick<ModelSettings, "flashAttention"> {
  path: string;
  /** A ggml name; without one it runs on the CPU. */
  device?: string;
  threads: number;
}

/** What a projector's header says. */
export interface ProjectorFacts {
  /** Its weights and buffers on each device. */
  bytes: Record<string, number>;
  /** Whether an image's cells attend to each other both ways, and so must be computed in one batch. */
  whole: boolean;
  /** The most cells in an image, or -1 if the size is fixed. */
  mostCells: number;
}

export interface ImageSize {
  width: number;
  height: number;
}

/** A prompt part with an image's size in place of its file. */
export type Outline = Extract<PromptPart, { kind: "text" }> | ({ kind: "image" } & ImageSize);

/** A run of a prompt's cells. `part` is the index of the image that a tile belongs to. */
export type Run =
  { kind: "text"; tokens: number[] } | { kind: "tile"; part: number; cells: number; positions: number; whole: boolean };

/** A vision encoder for a model. A failed call throws a `NativeError`. */
export class Projector {
  readonly library: BridgeLibrary<typeof VISION_SIGNATURES>;

  static inspect(folder: string, options: ProjectorOptions): ProjectorFacts {
    const library = openLibrary(folder);
    return JSON.parse(library.text(library.call.engine_projector_inspect(encodeProjectorOptions(options))));
  }

  static load(model: Model, options: ProjectorOptions): Projector {
    const library = openLibrary(model.core.folder);
    const status = library.call.engine_projector_open(model.pointer, encodeProjectorOptions(options));
    return new Projector(model.core.folder, library.pointer(status));
  }

  /** Another thread may wrap the same `pointer`, to measure and lay out. */
  constructor(
    folder: string,
    readonly pointer: Pointer,
  ) {
    this.library = openLibrary(folder);
  }

  /** Decodes a whole file, so a broken one throws. */
  measure(file: Uint8Array): ImageSize {
    const status = this.library.call.engine_image_measure(this.pointer, file, file.length);
    const [width = 0, height = 0] = this.library.integers(status);
    return { width, height };
  }

  /** The tokens of the texts, the tiles of the images, and the tokens that the model wants around each tile. `start` tokens come first. */
  layOut(parts: readonly Outline[], start: number): Run[] {
    const part = parts.map((each) =>
      each.kind === "image" ? `i${each.width},${each.height}` : `${each.special ? "s" : "t"}${each.text}`,
    );
    const reply = this.library.integers(
      this.library.call.engine_projector_lay_out(this.pointer, encodeOptions({ part, start })),
    );
    const runs: Run[] = [];
    for (let at = 0; at < reply.length; ) {
      const [part = 0, cells = 0, positions = 0, whole] = reply.subarray(at, at + 4);
      if (part < 0) runs.push({ kind: "text", tokens: Array.from(reply.subarray(at + 2, at + 2 + cells)) });
      else runs.push({ kind: "tile", part, cells, positions, whole: whole === 1 });
      at += part < 0 ? 2 + cells : 4;
    }
    return runs;
  }
}

function openLibrary(folder: string) {
  return new BridgeLibrary(folder, "vision", VISION_SIGNATURES);
}

function encodeProjectorOptions({ path, device, threads, flashAttention }: ProjectorOptions): Uint8Array {
  const flash_attn_type = flashAttention === "auto" ? undefined : flashAttention === "on";
  return encodeOptions({ path, device, n_threads: threads, flash_attn_type });
}
