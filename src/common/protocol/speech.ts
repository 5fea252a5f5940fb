import type { ModelSettings } from "../inference/settings.ts";
import type { SpeechJob, Transcription } from "../inference/speech.ts";
import type { Target } from "./load.ts";

/** The calls to the process of a speech model. */
export interface SpeechCalls {
  /** Gives the ggml name of its device. */
  load(spec: { target: Target; settings: ModelSettings }): string;
  transcribe(job: SpeechJob): Transcription;
}
