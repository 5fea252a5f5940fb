import { element } from "../dom.ts";

/** More than most projectors keep, and small enough to send again with every turn. */
const LONGEST_SIDE = 2048;

export interface Picture {
  name: string;
  /** A data URL. */
  url: string;
}

/** Any image that the browser can show, redrawn upright and opaque in a format that the server reads. */
export async function readPicture(file: File): Promise<Picture> {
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
  return { name: file.name, url: canvas.toDataURL(file.type === "image/jpeg" ? file.type : "image/png", 0.92) };
}

export function thumbnail({ name, url }: Picture): HTMLImageElement {
  return element("img", { src: url, alt: name });
}
