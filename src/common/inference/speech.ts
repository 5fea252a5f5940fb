/** A recording to turn into text. */
export interface SpeechJob {
  /** WAV, MP3, FLAC, or a format that ffmpeg decodes. */
  file: Uint8Array;
  /** A code such as `de`. Without one it is detected. */
  language?: string;
  /** Text that is taken to have come before, which steers spelling and style. */
  prompt?: string;
  temperature?: number;
  /** Into English. */
  translate: boolean;
  timesWords: boolean;
  mostMinutes: number;
}

/** Times are in milliseconds. */
export interface Transcription {
  /** Its name in English. */
  language: string;
  duration: number;
  segments: Segment[];
}

export interface Segment {
  start: number;
  end: number;
  /** The probability that nobody speaks. */
  silence: number;
  /** The tokens. `bytes` is hexadecimal, and the times are valid only if the job set `timesWords`. */
  tokens: { id: number; bytes: string; start: number; end: number; logprob: number }[];
}
