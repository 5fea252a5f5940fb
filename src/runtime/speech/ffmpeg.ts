// Formats that the bridge does not decode go through the system's ffmpeg, as they do for OpenAI's own Whisper: the AAC
// decoders that could be built in are under the GPL.
import { SEEKABLE_INPUT, unnamedFile } from "../../common/system/unnamed-file.ts";
import { badFile, SAMPLES_PER_SECOND } from "./recording.ts";

/**
 * The containers that ffmpeg may read, by its names. Playlists are left out, since they name other files and addresses.
 */
const CONTAINERS = "ogg,matroska,mov,aac,aiff,caf,mpeg,mp3,amr,asf,wav,w64,flac,au";

/**
 * How long a recording is, up to a little over `mostSeconds`, or 0 if ffmpeg cannot tell. It walks the packets without
 * decoding them, since a browser's WebM states no length and that of raw AAC is a guess.
 */
export async function secondsByFfmpeg(file: Uint8Array, mostSeconds: number, signal: AbortSignal): Promise<number> {
  const output = ["-t", `${mostSeconds + 60}`, "-c", "copy", "-progress", "pipe:1", "-f", "null", "-"];
  await using ffmpeg = await start(file, output, signal);
  const reports = (await ffmpeg.stdout.text()).match(/(?<=^out_time_us=)\d+/gm);
  return Number(reports?.at(-1) ?? 0) / 1e6;
}

/**
 * A recording's samples in two interleaved channels, since ffmpeg's own mix loses channels in opposite phase. ffmpeg
 * waits while its output is not read, and ends when this process does.
 */
export async function* stereoByFfmpeg(file: Uint8Array): AsyncGenerator<Float32Array> {
  await using ffmpeg = await start(file, ["-ac", "2", "-ar", `${SAMPLES_PER_SECOND}`, "-f", "s16le", "pipe:1"]);
  let odd = Buffer.alloc(0);
  for await (const chunk of ffmpeg.stdout) {
    const bytes = Buffer.concat([odd, chunk]);
    const samples = new Float32Array(2 * (bytes.length >> 2));
    for (let index = 0; index < samples.length; index++) samples[index] = bytes.readInt16LE(2 * index) / 2 ** 15;
    odd = bytes.subarray(2 * samples.length);
    yield samples;
  }
  if ((await ffmpeg.exited) !== 0)
    throw badFile("holds no audio that can be read: send WAV, MP3, FLAC, Ogg, WebM or MP4");
}

async function start(file: Uint8Array, output: string[], signal?: AbortSignal) {
  if (!Bun.which("ffmpeg"))
    throw badFile("is not plain WAV, MP3 or FLAC: send one of these, or install ffmpeg on the server");
  // MP4 has its index at the end, so it cannot be read from a pipe.
  await using input = await unnamedFile(file);
  const { protocol, url } = SEEKABLE_INPUT;
  const reading = ["-protocol_whitelist", protocol, "-format_whitelist", CONTAINERS, "-i", url];
  return Bun.spawn(["ffmpeg", "-nostdin", ...reading, "-vn", "-sn", "-dn", ...output], {
    stdio: [input.fd, "pipe", "ignore"],
    signal,
    killSignal: "SIGKILL",
    windowsHide: true,
  });
}
