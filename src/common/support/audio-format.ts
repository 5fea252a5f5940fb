/** The formats that the bridge decodes by itself. */
export type AudioFormat = "wav" | "mp3" | "flac";

/** Which of those a file is, by its first bytes. */
export function audioFormat(file: Uint8Array): AudioFormat | undefined {
  const start = Buffer.from(file.subarray(0, 12)).toString("latin1");
  if (/^RIFF.{4}WAVE/s.test(start)) return "wav";
  if (start.startsWith("fLaC")) return "flac";
  // MP3 and AAC frames both start with 11 set bits. They differ in the bits for the layer, which AAC leaves 0.
  return /^(ID3|\xff[\xe2\xe3\xf2\xf3\xfa\xfb])/.test(start) ? "mp3" : undefined;
}
