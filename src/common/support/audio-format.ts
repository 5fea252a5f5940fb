/** The formats that the bridge decodes by itself. */
export type AudioFormat = "wav" | "mp3" | "flac";

/** The encodings of WAV that it knows: integers, Microsoft's ADPCM, floats, A-law, µ-law and IMA's ADPCM. */
const WAV_ENCODINGS = [1, 2, 3, 6, 7, 0x11];

/** This one says that the real encoding comes later in the chunk. */
const EXTENSIBLE = 0xfffe;

/** Which of those a file is, by its first bytes. */
export function audioFormat(bytes: Uint8Array): AudioFormat | undefined {
  const file = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  // Any format may follow an ID3 tag, whose length has seven bits a byte.
  const tagged = file.toString("latin1", 0, 3) === "ID3";
  const at = tagged ? 10 + file.subarray(6, 10).reduce((length, byte) => 128 * length + (byte & 0x7f), 0) : 0;
  const start = file.toString("latin1", at, at + 12);
  if (/^(RIFF|RF64).{4}WAVE/s.test(start)) return WAV_ENCODINGS.includes(encodingOf(file, at)) ? "wav" : undefined;
  if (start.startsWith("fLaC")) return "flac";
  // MP3 and AAC frames both start with 11 set bits. They differ in the bits for the layer, which AAC leaves 0.
  if (/^\xff[\xe2\xe3\xf2\xf3\xfa\xfb]/.test(start)) return "mp3";
  return tagged && !/^(\xff[\xf0\xf1\xf8\xf9]|OggS|.{4}ftyp)/s.test(start) ? "mp3" : undefined;
}

/** A file that is cut off before its encoding counts as plain, so that the bridge reports the damage. */
function encodingOf(file: Buffer, start: number): number {
  const chunk = file.indexOf("fmt ", start);
  if (chunk < 0 || chunk + 34 > file.length) return 1;
  const encoding = file.readUInt16LE(chunk + 8);
  return encoding === EXTENSIBLE ? file.readUInt16LE(chunk + 32) : encoding;
}
