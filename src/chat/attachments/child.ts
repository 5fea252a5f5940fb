import { messageOf } from "../../support/errors.ts";

/** The exit code of a file that cannot be converted. The output is then the reason. */
export const REFUSED = 2;

/** `engine __convert FORMAT` turns the file on its input into what a model takes: a PDF's text, or an upright image. */
export async function runConvertChild(format?: string): Promise<never> {
  const file = await Bun.stdin.bytes();
  try {
    await Bun.stdout.write(
      format === "pdf" ? await (await import("./pdf.ts")).pdfText(file) : await redraw(file, format),
    );
    process.exit(0);
  } catch (error) {
    await Bun.stdout.write(messageOf(error));
    process.exit(REFUSED);
  }
}

function redraw(file: Uint8Array, format?: string): Promise<Uint8Array> {
  const image = new Bun.Image(file, { autoOrient: true });
  // A photograph as a PNG is ten times the size, and goes to the worker at every turn.
  return (format === "jpeg" ? image.jpeg({ quality: 95 }) : image.png({ compressionLevel: 1 })).bytes();
}
