// Tells sound from pauses by loudness alone. Whisper invents text for a pause, and starts its times at a pause's start.
import { SAMPLES_PER_MS } from "./recording.ts";

const FRAME_MS = 50;

/** A frame below this level, in decibels of full scale, is no more than the noise of 16-bit samples. */
const INAUDIBLE = -80;

/** Steady noise, such as a fan's, stays within this many decibels of its quietest tenth. */
const STEADY = 4;

/** A sound must rise this far above steady noise before the noise is taken for a pause. */
const DISTINCT = 12;

/** This much of a pause is kept before a sound, which may start softly. */
const LEAD_MS = 100;

/** A click or a knock is shorter than this, and a word is longer. */
const SHORTEST_WORD_MS = 200;

export interface Sound {
  /** How long a pause the samples start with. It is all of them if nothing is audible. */
  pauseMs: number;
  /** Whether anything stands out from the noise for as long as a word. */
  standsOut: boolean;
}

export function soundOf(samples: Float32Array): Sound {
  const levels = levelsOf(samples);
  const sorted = levels.toSorted();
  const [floor = INAUDIBLE, peak = INAUDIBLE] = [sorted[Math.floor(sorted.length / 10)], sorted.at(-1)];
  if (peak <= INAUDIBLE) return { pauseMs: Math.floor(samples.length / SAMPLES_PER_MS), standsOut: false };
  const isSound = (level: number) => level > floor + STEADY;
  const first = levels.findIndex(peak > floor + DISTINCT ? isSound : (level) => level > INAUDIBLE);
  return {
    pauseMs: Math.max(0, first * FRAME_MS - LEAD_MS),
    standsOut: levels.filter(isSound).length * FRAME_MS >= SHORTEST_WORD_MS,
  };
}

/** Each frame's level. It is that of the changes between samples, so that a hum or an offset hides no speech. */
function levelsOf(samples: Float32Array): Float32Array {
  const length = FRAME_MS * SAMPLES_PER_MS;
  return Float32Array.from({ length: Math.floor(samples.length / length) }, (_, frame) => {
    let energy = 0;
    for (let at = frame * length + 1; at < (frame + 1) * length; at++) {
      energy += ((samples[at] ?? 0) - (samples[at - 1] ?? 0)) ** 2;
    }
    return Math.max(INAUDIBLE, 10 * Math.log10(energy / length));
  });
}
