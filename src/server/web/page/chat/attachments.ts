import { decodeUserText } from "../../../../common/support/decode-text.ts";
import { formatBytes, MiB } from "../../../../common/support/units.ts";
import { element } from "../dom.ts";

/** Images are scaled down to this size. Most vision models use fewer pixels, and each turn sends the image again. */
const LONGEST_SIDE = 2048;

const MOST_BYTES = 16 * MiB;

/** The files of office programs and e-books. */
const DOCUMENT = /\.(docx?|xlsx?|pptx?|od[tsp]|pages|numbers|key|epub)$/i;

export interface Attachment {
  kind: "image" | "pdf" | "text";
  name: string;
  /** This is a data URL for an image, base64 for a PDF, and otherwise the text itself. */
  content: string;
}

export function isImage({ type }: File): boolean {
  return type.startsWith("image/") && type !== "image/svg+xml";
}

/** If the file cannot be attached, this throws an error that tells the user why. */
export async function readAttachment(file: File): Promise<Attachment> {
  const { name } = file;
  if (isImage(file)) return { kind: "image", name, content: await redraw(file) };
  if (file.size > MOST_BYTES)
    throw new Error(`the file ${name} is over the limit of ${formatBytes(MOST_BYTES)}: attach a part of it`);
  const bytes = new Uint8Array(await file.arrayBuffer());
  if (file.type === "application/pdf") return { kind: "pdf", name, content: bytes.toBase64() };
  if (DOCUMENT.test(name) && bytes.includes(0)) {
    throw new Error(`the page cannot read ${name}: export it as a PDF or as plain text, and attach that`);
  }
  const text = decodeUserText(bytes, name);
  if (text.includes("\0")) throw new Error(`${name} is not an image, a PDF or text`);
  return { kind: "text", name, content: text };
}

/** Converts any image that the browser can show to an upright, opaque PNG or JPEG, which the server can read. */
async function redraw(file: File): Promise<string> {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(`cannot read ${file.name} as an image: try PNG or JPEG`);
  });
  const scale = Math.min(1, LONGEST_SIDE / Math.max(bitmap.width, bitmap.height));
  const [width, height] = [Math.ceil(bitmap.width * scale), Math.ceil(bitmap.height * scale)];
  const canvas = element("canvas", { width, height });
  const context = canvas.getContext("2d");
  if (!context) throw new Error(`this browser cannot draw ${file.name}`);
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  return canvas.toDataURL(file.type === "image/jpeg" ? file.type : "image/png", 0.92);
}

export function thumbnail({ kind, name, content }: Attachment): HTMLElement {
  return kind === "image"
    ? element("img", { src: content, alt: name })
    : element("span", { className: "file" }, [name]);
}
