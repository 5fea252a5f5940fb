import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { audioFormat } from "../support/audio-format.ts";
import { RequestError } from "../support/errors.ts";

/** ffmpeg's names. Its playlists are left out, since those name other files and addresses. */
const CONTAINERS = "ogg,matroska,mov,aac,aiff,caf,mpeg,mp3,amr,asf";

/**
 * A recording in a format that the bridge decodes. Others go through the system's ffmpeg, as they do for OpenAI's
 * own Whisper: the AAC decoders that could be built in are under the GPL.
 */
export async function decodable(file: Uint8Array, mostMinutes: number, signal: AbortSignal): Promise<Uint8Array> {
  if (audioFormat(file)) return file;
  const refusal = (problem: string) => new RequestError("invalid", `file ${problem}`, "file");
  if (!Bun.which("ffmpeg"))
    throw refusal("is not WAV, MP3 or FLAC: send one of these, or install ffmpeg on the server");
  // MP4 has its index at the end, so it cannot be read from a pipe.
  const folder = await mkdtemp(join(tmpdir(), "engine-audio-"));
  try {
    const [input, output] = [join(folder, "input"), join(folder, "output.wav")];
    await Bun.write(input, file);
    const reading = ["-protocol_whitelist", "file", "-format_whitelist", CONTAINERS, "-i", input];
    // A little over the limit, so that a longer recording is refused and not cut.
    const writing = ["-t", `${60 * mostMinutes + 2}`, "-vn", "-ac", "1", "-ar", "16000", output];
    const child = Bun.spawn(["ffmpeg", "-nostdin", ...reading, ...writing], {
      stdio: ["ignore", "ignore", "ignore"],
      signal,
    });
    if ((await child.exited) !== 0)
      throw refusal("holds no audio that can be read: send WAV, MP3, FLAC, Ogg, WebM or MP4");
    return await Bun.file(output).bytes();
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
