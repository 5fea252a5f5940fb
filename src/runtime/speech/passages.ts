import type { Segment, Transcription } from "../../common/inference/speech.ts";
import { soundOf } from "./pauses.ts";
import { badFile, checkLength, SAMPLES_PER_MS, type Samples } from "./recording.ts";

/** Whisper hears this much at a time. */
const WINDOW_MS = 30_000;

/**
 * whisper.cpp is given more than a window, or it would take the window's end for the recording's and finish a word that
 * is cut there. At this length a window is a whole percentage.
 */
const PASSAGE_MS = 40_000;

/** whisper.cpp ignores less than this. */
const LEAST_MS = 100;

/** Whisper times speech well by itself after a pause that is shorter than this. */
const LEAST_PAUSE_MS = 500;

/** Whisper's own limit on the probability that nobody speaks. */
const LIKELY_SILENT = 0.6;

export interface Passage {
  samples: Float32Array;
  /** Whether it keeps the language of the passage before, and takes the text so far as its prompt. */
  continues: boolean;
}

/** What Whisper heard in a passage's first window. Times start at the passage's start. */
export interface Heard extends Pick<Transcription, "language" | "segments"> {
  /** Where in the passage the next window would have started, rounded down. */
  reachedPercent: number;
}

/**
 * Transcribes a recording of any length in a fixed amount of memory. Each window starts at the first sound after the
 * place where the last one stopped.
 */
export async function inPassages(
  recording: Samples,
  mostMinutes: number,
  hear: (passage: Passage) => Heard,
): Promise<Omit<Transcription, "language"> & { language?: string }> {
  const held = new Float32Array(PASSAGE_MS * SAMPLES_PER_MS);
  const segments: Segment[] = [];
  let language: string | undefined;
  let length = 0;
  let startMs = 0;

  /** Deals with the start of what is held, and returns how many milliseconds of it that was. */
  function hearOrSkip(): number {
    const samples = held.subarray(0, length);
    const { pauseMs, standsOut } = soundOf(samples.subarray(0, WINDOW_MS * SAMPLES_PER_MS));
    if (pauseMs >= LEAST_PAUSE_MS || pauseMs === Math.floor(length / SAMPLES_PER_MS)) return pauseMs;

    const heard = hear({ samples, continues: segments.length > 0 });
    const spoken = heard.segments.filter(({ silence }) => standsOut || silence <= LIKELY_SILENT);
    segments.push(...spoken.map((segment) => placed(segment, samples, startMs)));
    if (spoken.length > 0) language = heard.language;
    // Whisper goes on from the end of its last segment, unless it has found the rest of the window silent.
    const reachedMs = Math.floor((heard.reachedPercent * length) / SAMPLES_PER_MS / 100);
    return Math.max(heard.segments.at(-1)?.end ?? 0, reachedMs, LEAST_MS);
  }

  function advance(): void {
    const done = Math.min(length, hearOrSkip() * SAMPLES_PER_MS);
    held.copyWithin(0, done, length);
    length -= done;
    startMs += done / SAMPLES_PER_MS;
  }

  for await (let samples of recording) {
    // The length that a file states may be wrong.
    checkLength((startMs + (length + samples.length) / SAMPLES_PER_MS) / 1000, mostMinutes);
    while (length + samples.length > held.length) {
      const room = held.length - length;
      held.set(samples.subarray(0, room), length);
      [samples, length] = [samples.subarray(room), held.length];
      advance();
    }
    held.set(samples, length);
    length += samples.length;
  }
  const duration = startMs + Math.floor(length / SAMPLES_PER_MS);
  if (duration < LEAST_MS) throw badFile("is shorter than a tenth of a second");
  while (length >= LEAST_MS * SAMPLES_PER_MS) advance();
  return { language, duration, segments };
}

/** Gives a segment its times in the recording. If it starts with a pause, its words are moved into the part after it. */
function placed(segment: Segment, samples: Float32Array, passageMs: number): Segment {
  const { start, end, tokens } = segment;
  const { pauseMs } = soundOf(samples.subarray(start * SAMPLES_PER_MS, end * SAMPLES_PER_MS));
  const moved =
    pauseMs >= LEAST_PAUSE_MS && start + pauseMs < Math.min(end, samples.length / SAMPLES_PER_MS - LEAST_MS);
  const share = moved ? pauseMs / (end - start) : 0;
  const timeOf = (time: number) => passageMs + Math.round(time + share * (end - time));
  const timed = <Timed extends { start: number; end: number }>(each: Timed) => ({
    ...each,
    start: timeOf(each.start),
    end: timeOf(each.end),
  });
  return { ...timed(segment), tokens: tokens.map(timed) };
}
