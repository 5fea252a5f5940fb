import { answerParent } from "../common/ipc/parent.ts";
import type { ConvertCalls } from "../common/protocol/convert.ts";
import { exifOrientation } from "../common/support/exif.ts";

/** What sets an image upright, for EXIF's orientations 1 to 8: a turn clockwise, and then a mirroring. */
const UPRIGHT = [0, 0, 180, 180, 90, 90, 270, 270].map((degrees, index) => ({
  degrees,
  mirrored: [2, 4, 5, 7].includes(index + 1),
}));

/** The process that converts one attached file. */
export function runConvertChild(): Promise<void> {
  return answerParent<ConvertCalls>({
    async convert({ format, file, mostBytes }) {
      const bytes = await (format === "pdf" ? textOf(file) : redraw(file, format));
      return bytes.length > mostBytes ? undefined : bytes;
    },
  });
}

async function textOf(file: Uint8Array): Promise<Uint8Array> {
  return new TextEncoder().encode(await (await import("./pdf.ts")).pdfText(file));
}

function redraw(file: Uint8Array, format: string): Promise<Uint8Array> {
  const image = new Bun.Image(file, { autoOrient: true });
  // Bun reads the orientation of a JPEG file alone.
  const { degrees = 0, mirrored = false } = UPRIGHT[exifOrientation(file) - 1] ?? {};
  if (degrees) image.rotate(degrees);
  if (mirrored) image.flop();
  // A photograph as a PNG is ten times the size, and goes to the worker at every turn.
  return (format === "jpeg" ? image.jpeg({ quality: 95 }) : image.png({ compressionLevel: 1 })).bytes();
}
