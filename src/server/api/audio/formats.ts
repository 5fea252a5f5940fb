import { deflateSync } from "node:zlib";
import type { Segment, SpeechJob, Transcription } from "../../../common/inference/speech.ts";

export const RESPONSE_FORMATS = ["json", "text", "srt", "vtt", "verbose_json"] as const;

export function transcriptionResponse(
  result: Transcription,
  format: (typeof RESPONSE_FORMATS)[number],
  job: SpeechJob,
): Response {
  // Whisper hears 30 s at a time, and may end its last segment in the padding.
  const segments = result.segments.map((segment) => ({ ...segment, end: Math.min(segment.end, result.duration) }));
  const text = textOf(segments.flatMap(({ tokens }) => tokens)).trim();
  const usage = { type: "duration", seconds: Math.ceil(result.duration / 1000) };
  const plain = (body: string, type = "text/plain") =>
    new Response(body, { headers: { "content-type": `${type}; charset=utf-8`, "x-content-type-options": "nosniff" } });
  switch (format) {
    case "json":
      return Response.json({ text, usage });
    case "text":
      return plain(`${text}\n`);
    case "srt":
      return plain(segments.map((segment, index) => `${index + 1}\n${cue(segment, ",", String)}`).join(""));
    case "vtt":
      return plain(`WEBVTT\n\n${segments.map((segment) => cue(segment, ".", escapeCue)).join("")}`, "text/vtt");
    case "verbose_json":
      return Response.json({
        task: job.translate ? "translate" : "transcribe",
        language: result.language,
        duration: result.duration / 1000,
        text,
        segments: segments.map((segment, id) => describe(segment, id, job)),
        words: job.timesWords ? segments.flatMap(wordsOf) : undefined,
        usage,
      });
  }
}

function textOf(tokens: Segment["tokens"]): string {
  return Buffer.from(tokens.map(({ bytes }) => bytes).join(""), "hex").toString();
}

function cue({ start, end, tokens }: Segment, point: string, spell: (text: string) => string): string {
  const clock = (milliseconds: number) => new Date(milliseconds).toISOString().slice(11, 23).replace(".", point);
  return `${clock(start)} --> ${clock(end)}\n${spell(textOf(tokens).trim().replace(/\s+/g, " "))}\n\n`;
}

function escapeCue(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function describe({ start, end, silence, tokens }: Segment, id: number, { temperature }: SpeechJob) {
  const text = textOf(tokens);
  return {
    id,
    seek: 0,
    start: start / 1000,
    end: end / 1000,
    text,
    tokens: tokens.map((token) => token.id),
    temperature,
    avg_logprob: tokens.reduce((sum, { logprob }) => sum + logprob, 0) / (tokens.length || 1),
    compression_ratio: Buffer.byteLength(text) / deflateSync(text).length,
    no_speech_prob: silence,
  };
}

/** Scripts that put no space between words. */
const UNSPACED = /^[\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\p{sc=Thai}\p{sc=Laoo}\p{sc=Khmr}\p{sc=Mymr}\p{sc=Tibt}]/u;

/** The offsets, in bytes, at which the words of such scripts start in a text, and the words that follow them. */
function unspacedStarts(text: string): Set<number> {
  const starts = new Set<number>();
  let [offset, afterUnspaced] = [0, false];
  for (const { segment, isWordLike } of new Intl.Segmenter("en", { granularity: "word" }).segment(text)) {
    if (isWordLike && (afterUnspaced || UNSPACED.test(segment))) starts.add(offset);
    if (isWordLike) afterUnspaced = UNSPACED.test(segment);
    offset += Buffer.byteLength(segment);
  }
  return starts;
}

/** A word begins at a token that begins with a space or, in a script without spaces, with a word of the dictionary. */
function wordsOf({ tokens, end }: Segment) {
  const starts = unspacedStarts(textOf(tokens));
  const words: Segment["tokens"][] = [];
  let offset = 0;
  for (const token of tokens) {
    const word = words.at(-1);
    const begins = token.bytes.startsWith("20") || starts.has(offset);
    if (!word || (begins && textOf(word).trim() !== "")) words.push([token]);
    else word.push(token);
    offset += token.bytes.length / 2;
  }
  const seconds = (milliseconds = 0) => Math.min(milliseconds, end) / 1000;
  return words.map((word) => ({
    word: textOf(word).trim(),
    start: seconds(word[0]?.start),
    end: seconds(word.at(-1)?.end),
  }));
}
