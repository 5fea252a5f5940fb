import type { Pointer } from "bun:ffi";
import type { SpeechJob, Transcription } from "../../inference/speech.ts";
import type { Core } from "../core/core.ts";
import { encodeOptions } from "../core/options.ts";
import { BridgeLibrary } from "../library.ts";
import { SPEECH_SIGNATURES } from "./signatures.ts";

/** A speech model, on the backends that a core has loaded. A failed call throws a `NativeError`. */
export class Whisper extends BridgeLibrary<typeof SPEECH_SIGNATURES> {
  private readonly context: Pointer;

  /** `device` is a ggml name. */
  constructor(
    core: Core,
    path: string,
    device: string,
    private readonly threads: number,
  ) {
    super(core.folder, "speech", SPEECH_SIGNATURES);
    // whisper.cpp numbers the GPUs alone.
    const gpus = core.devices().filter(({ kind }) => kind === "gpu" || kind === "integrated");
    const gpu = gpus.findIndex(({ name }) => name === device);
    this.context = this.pointer(
      this.call.engine_speech_load(encodeOptions({ path, gpu_device: gpu < 0 ? undefined : gpu })),
    );
  }

  transcribe({ file, timesWords, mostMinutes, ...job }: SpeechJob): Transcription {
    const options = encodeOptions({
      ...job,
      token_timestamps: timesWords,
      most_minutes: mostMinutes,
      n_threads: this.threads,
    });
    return JSON.parse(this.text(this.call.engine_speech_transcribe(this.context, file, file.length, options)));
  }
}
