import type { Segment, Transcription } from "../../common/inference/speech.ts";
import { badFile, checkLength, SAMPLES_PER_SECOND, type Samples } from "./recording.ts";

/** whisper.cpp holds its input several times over, so it is given a recording in passages of this length. */
export const PASSAGE_SECONDS = 300;

/**
 * Whisper hears a window of 30 s at a time. Except in the last passage, it stops before a window would reach the
 * passage's end, where it might cut a word.
 */
const STOP_PERCENT = Math.floor((100 * (PASSAGE_SECONDS - 31)) / PASSAGE_SECONDS);

const SAMPLES_PER_MS = SAMPLES_PER_SECOND / 1000;

export interface Passage {
  samples: Float32Array;
  /** Whether it keeps the language of the passage before, and takes that passage's text as its prompt. */
  continues: boolean;
  /** Whisper starts no window at or after this percentage of the passage. */
  stopPercent?: number;
}

/** Times start at the passage's start. */
export interface Heard extends Pick<Transcription, "language" | "segments"> {
  /** Where the next window would have started, rounded down. */
  reachedPercent: number;
}

/** Transcribes a recording of any length in a fixed amount of memory. Each passage starts where the last one stopped. */
export async function inPassages(
  recording: Samples,
  mostMinutes: number,
  hear: (passage: Passage) => Heard,
): Promise<Transcription> {
  const held = new Float32Array(PASSAGE_SECONDS * SAMPLES_PER_SECOND);
  const segments: Segment[] = [];
  let length = 0;
  let startMs = 0;

  function hearHeld(stopPercent?: number): Heard {
    const heard = hear({ samples: held.subarray(0, length), continues: startMs > 0, stopPercent });
    const later = <Timed extends { start: number; end: number }>(timed: Timed) => ({
      ...timed,
      start: startMs + timed.start,
      end: startMs + timed.end,
    });
    segments.push(...heard.segments.map((segment) => ({ ...later(segment), tokens: segment.tokens.map(later) })));
    return heard;
  }

  for await (let samples of recording) {
    // The length that a file states may be wrong.
    checkLength(startMs / 1000 + (length + samples.length) / SAMPLES_PER_SECOND, mostMinutes);
    while (length + samples.length > held.length) {
      const room = held.length - length;
      held.set(samples.subarray(0, room), length);
      [samples, length] = [samples.subarray(room), held.length];
      const heard = hearHeld(STOP_PERCENT);
      // Whisper goes on from the end of its last segment, unless it has found the rest of a window silent.
      const doneMs = Math.max(heard.segments.at(-1)?.end ?? 0, 10 * heard.reachedPercent * PASSAGE_SECONDS);
      held.copyWithin(0, doneMs * SAMPLES_PER_MS);
      length -= doneMs * SAMPLES_PER_MS;
      startMs += doneMs;
    }
    held.set(samples, length);
    length += samples.length;
  }
  const duration = startMs + Math.floor(length / SAMPLES_PER_MS);
  if (duration < 100) throw badFile("is shorter than a tenth of a second");
  return { language: hearHeld().language, duration, segments };
}
