/** The formats that the bridge decodes by itself. */
export type AudioFormat = "wav" | "mp3" | "flac";

/** Which of those a file is, by its first bytes. */
export function audioFormat(file: Uint8Array): AudioFormat | undefined {
  const start = Buffer.from(file.subarray(0, 12)).toString("latin1");
  if (/^RIFF.{4}WAVE/s.test(start)) return "wav";
  if (start.startsWith("fLaC")) return "flac";
  // An MP3 frame starts with 11 set bits. AAC frames do too, so the bits for the layer, which AAC leaves 0, are
  // checked.
  return /^(ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb])/.test(start) ? "mp3" : undefined;
}
