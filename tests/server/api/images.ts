/** The header of a PNG file, which is all that the API reads. */
export function png(width: number, height: number): Buffer {
  const file = Buffer.alloc(33);
  file.write("\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "latin1");
  file.writeUInt32BE(width, 16);
  file.writeUInt32BE(height, 20);
  return file;
}

/** The header of a JPEG file, after a segment that holds a 1x1 thumbnail's. */
export function jpeg(width: number, height: number): Buffer {
  const frame = (x: number, y: number) => [0xff, 0xc0, 0, 11, 8, y >> 8, y, x >> 8, x, 1, 1, 0x11, 0];
  return Buffer.from([0xff, 0xd8, 0xff, 0xe1, 0, 15, ...frame(1, 1), ...frame(width, height)]);
}

export function gif(width: number, height: number): Buffer {
  const file = Buffer.alloc(32);
  file.write("GIF89a");
  file.writeUInt16LE(width, 6);
  file.writeUInt16LE(height, 8);
  return file;
}

export function bmp(width: number, height: number): Buffer {
  const file = Buffer.alloc(54);
  file.write("BM");
  file.writeUInt32LE(file.length, 10);
  file.writeUInt32LE(40, 14);
  file.writeInt32LE(width, 18);
  file.writeInt32LE(-height, 22);
  file.writeUInt16LE(1, 26);
  file.writeUInt16LE(24, 28);
  return file;
}

/** A whole BMP file of one colour. */
export function swatch(red: number, green: number, blue: number): Buffer {
  return Buffer.concat([bmp(32, 32), Buffer.alloc(32 * 32 * 3, Uint8Array.of(blue, green, red))]);
}

export function dataUrl(file: Buffer): string {
  return `data:image/png;base64,${file.toString("base64")}`;
}
