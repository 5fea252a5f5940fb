import { RequestError } from "../../common/support/errors.ts";

/** Whisper hears one channel at this rate. */
export const SAMPLES_PER_SECOND = 16_000;
export const SAMPLES_PER_MS = SAMPLES_PER_SECOND / 1000;

/** A recording's samples, decoded as they are asked for. */
export type Samples = AsyncIterable<Float32Array> | Iterable<Float32Array>;

export function badFile(problem: string): RequestError {
  return new RequestError("invalid", `file ${problem}`, "file");
}

export function checkLength(seconds: number, mostMinutes: number): void {
  if (seconds > 60 * mostMinutes) throw badFile(`is longer than ${mostMinutes} minutes: send it in parts`);
}
