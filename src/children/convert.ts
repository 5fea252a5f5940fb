import { answerParent } from "../common/ipc/parent.ts";
import type { ConvertCalls } from "../common/protocol/convert.ts";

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
  // PDF.js refuses a Buffer, which is what arrives if one was sent.
  return new TextEncoder().encode(await (await import("./pdf.ts")).pdfText(new Uint8Array(file)));
}

function redraw(file: Uint8Array, format: string): Promise<Uint8Array> {
  const image = new Bun.Image(file, { autoOrient: true });
  // A photograph as a PNG is ten times the size, and goes to the worker at every turn.
  return (format === "jpeg" ? image.jpeg({ quality: 95 }) : image.png({ compressionLevel: 1 })).bytes();
}
