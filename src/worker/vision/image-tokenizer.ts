import type { ImageSpan, Prompt, PromptPart } from "../../common/inference/generation.ts";
import { audioFormat } from "../../common/support/audio-format.ts";
import { RequestError } from "../../common/support/errors.ts";
import { NativeError } from "../../runtime/library.ts";
import type { ImageSize, Projector } from "../../runtime/vision/projector.ts";

/** A conversation sends its images again with every turn, so the sizes of this many are remembered. */
const REMEMBERED_SIZES = 4096;

/** Tokenizes prompts that hold images. */
export class ImageTokenizer {
  private readonly sizes = new Map<string, ImageSize>();

  constructor(
    private readonly projector: Pick<Projector, "measure" | "layOut">,
    private readonly batchSize: number,
  ) {}

  /** `before` and `after` are the tokens to put around the parts. The caller will put `offset` more before those. */
  tokenize(parts: PromptPart[], { before, after }: { before: number[]; after: number[] }, offset: number): Prompt {
    const hashes = parts.map((part) => (part.kind === "image" ? Bun.SHA256.hash(part.bytes, "hex") : ""));
    let number = 0;
    const outlines = parts.map((part, index) =>
      part.kind === "text" ? part : { kind: part.kind, ...this.measure(part.bytes, hashes[index] ?? "", ++number) },
    );

    const runs = [before];
    const images: ImageSpan[] = [];
    let start = before.length;
    let previous = { part: -1, tile: 0 };
    for (const run of refusing("an image cannot be used", () =>
      this.projector.layOut(outlines, offset + before.length),
    )) {
      const part = run.kind === "tile" ? parts[run.part] : undefined;
      if (run.kind === "text") runs.push(run.tokens);
      else if (part?.kind === "image") {
        const { cells, positions, whole } = run;
        if (whole && cells > this.batchSize) throw tooLarge(cells, this.batchSize);
        const tile = run.part === previous.part ? previous.tile + 1 : 0;
        previous = { part: run.part, tile };
        images.push({ start, cells, positions, whole, bytes: part.bytes, tile });
        runs.push(contentCells(`${hashes[run.part]} ${tile}`, cells));
      }
      start += runs.at(-1)?.length ?? 0;
    }
    return { tokens: [...runs, after].flat(), images };
  }

  private measure(file: Uint8Array, hash: string, number: number): ImageSize {
    const size =
      this.sizes.get(hash) ??
      refusing(`${kindOf(file)} ${number} cannot be decoded`, () => this.projector.measure(file));
    if (this.sizes.size >= REMEMBERED_SIZES) this.sizes.clear();
    this.sizes.set(hash, size);
    return size;
  }
}

function kindOf(file: Uint8Array): string {
  return audioFormat(file) ? "recording" : "image";
}

/** Negative numbers, which no token is. Each holds 31 bits of the content's SHA-256. */
function contentCells(content: string, cells: number): number[] {
  const digest = new Bun.CryptoHasher("sha256").update(content).digest();
  return Array.from({ length: cells }, (_, cell) => digest.readInt32LE((4 * cell) % digest.length) | (1 << 31));
}

function refusing<T>(what: string, action: () => T): T {
  try {
    return action();
  } catch (error) {
    throw error instanceof NativeError ? new RequestError("invalid", `${what}: ${error.message}`, "messages") : error;
  }
}

function tooLarge(cells: number, batchSize: number): RequestError {
  const cause = `an image takes ${cells} tokens, which this model must compute at once, and a batch holds ${batchSize}`;
  return new RequestError("invalid", `${cause}: raise --ubatch-size and --ctx-size`, "messages");
}
