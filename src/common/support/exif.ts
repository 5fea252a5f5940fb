import { attempt } from "./attempt.ts";

const ORIENTATION_TAG = 0x112;

/** Real files have far fewer chunks. The limit keeps a file of empty ones from holding up the server. */
const MOST_CHUNKS = 100_000;

/** The EXIF orientation of a PNG or WebP file, from 1 to 8. It is 1, upright, for a file that states none. */
export function exifOrientation(file: Uint8Array): number {
  const orientation = attempt(() => {
    const exif = exifChunk(Buffer.from(file.buffer, file.byteOffset, file.length));
    return exif && orientationIn(exif);
  });
  return orientation && orientation <= 8 ? orientation : 1;
}

function exifChunk(file: Buffer): Buffer | undefined {
  const isPng = file.toString("latin1", 1, 4) === "PNG";
  if (!isPng && file.toString("latin1", 8, 12) !== "WEBP") return undefined;
  for (let at = isPng ? 8 : 12, count = 0; at + 8 <= file.length && count < MOST_CHUNKS; count++) {
    // A PNG chunk is a length, a name, the data and a checksum. WebP's is a name, a length and data of an even length.
    const length = isPng ? file.readUInt32BE(at) : file.readUInt32LE(at + 4);
    const name = isPng ? at + 4 : at;
    if (/exif/i.test(file.toString("latin1", name, name + 4))) {
      return file.subarray(at + 8, at + 8 + length);
    }
    at += 8 + length + (isPng ? 4 : length % 2);
  }
  return undefined;
}

/** EXIF data is laid out as a TIFF file. Some programs keep the six bytes that precede it in a JPEG file. */
function orientationIn(exif: Buffer): number | undefined {
  const tiff = exif.subarray(exif.toString("latin1", 0, 4) === "Exif" ? 6 : 0);
  const view = new DataView(tiff.buffer, tiff.byteOffset, tiff.length);
  const littleEndian = tiff.toString("latin1", 0, 2) === "II";
  const directory = view.getUint32(4, littleEndian);
  for (let index = 0; index < view.getUint16(directory, littleEndian); index++) {
    const entry = directory + 2 + 12 * index;
    if (view.getUint16(entry, littleEndian) === ORIENTATION_TAG) return view.getUint16(entry + 8, littleEndian);
  }
  return undefined;
}
