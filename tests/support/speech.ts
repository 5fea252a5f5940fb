import { join } from "node:path";
import { scratchFolder } from "./scratch.ts";

const filters = Bun.which("ffmpeg") ? Bun.spawnSync(["ffmpeg", "-filters"]).stdout.toString() : "";

export const NO_VOICE = !filters.includes("flite");
if (NO_VOICE) console.warn("The tests that need speech are skipped: install an ffmpeg that has the flite filter.");

/** A sentence in a synthetic voice, in the format of a file ending. `options` are ffmpeg's for the output. */
export async function spoken(text: string, ending: string, options: string[] = []): Promise<File> {
  const path = join(scratchFolder(), `speech.${ending}`);
  const source = ["-f", "lavfi", "-i", `flite=text='${text}':voice=slt`];
  const { success, stderr } = Bun.spawnSync(["ffmpeg", "-v", "error", ...source, ...options, path]);
  if (!success) throw new Error(stderr.toString());
  return new File([await Bun.file(path).bytes()], `speech.${ending}`);
}

/** A WAV file of one tone, at 16 kHz. */
export function tone(hertz: number, seconds = 1): Buffer {
  const samples = Int16Array.from(
    { length: 16_000 * seconds },
    (_, at) => 9000 * Math.sin((at * hertz * Math.PI) / 8000),
  );
  const words = (...values: number[]) => Buffer.from(Uint32Array.from(values).buffer);
  const format = words(16, 0x1_0001, 16_000, 32_000, 0x10_0002);
  const parts = [
    "RIFF",
    words(36 + samples.byteLength),
    "WAVEfmt ",
    format,
    "data",
    words(samples.byteLength),
    samples.buffer,
  ];
  return Buffer.concat(parts.map((part) => Buffer.from(part)));
}
