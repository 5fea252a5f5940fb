import type { Pointer } from "bun:ffi";
import type { SpeechJob, Transcription } from "../../common/inference/speech.ts";
import { audioFormat } from "../../common/support/audio-format.ts";
import type { Core } from "../core/core.ts";
import { encodeOptions } from "../core/options.ts";
import { BridgeLibrary } from "../library.ts";
import { samplesByFfmpeg } from "./ffmpeg.ts";
import { type Heard, inPassages } from "./passages.ts";
import { checkLength, SAMPLES_PER_SECOND } from "./recording.ts";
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
    // whisper.cpp selects a device by its index among the GPUs.
    const gpus = core.devices().filter(({ kind }) => kind === "gpu" || kind === "integrated");
    const gpu = gpus.findIndex(({ name }) => name === device);
    this.context = this.pointer(
      this.call.engine_speech_load(encodeOptions({ path, gpu_device: gpu < 0 ? undefined : gpu })),
    );
  }

  transcribe({ file, timesWords, mostMinutes, ...job }: SpeechJob): Promise<Transcription> {
    const recording = audioFormat(file) ? this.decode(file, mostMinutes) : samplesByFfmpeg(file);
    return inPassages(recording, mostMinutes, ({ samples, continues, stopPercent }): Heard => {
      const options = encodeOptions({
        ...job,
        continues,
        stop_percent: stopPercent,
        token_timestamps: timesWords,
        n_threads: this.threads,
      });
      return JSON.parse(this.text(this.call.engine_speech_transcribe(this.context, samples, samples.length, options)));
    });
  }

  private *decode(file: Uint8Array, mostMinutes: number): Generator<Float32Array> {
    checkLength(Number(this.text(this.call.engine_speech_measure(file, file.length))), mostMinutes);
    const recording = this.pointer(this.call.engine_speech_open(file, file.length));
    const next = () => this.floats(this.call.engine_speech_read(recording, SAMPLES_PER_SECOND));
    try {
      for (let samples = next(); samples.length > 0; samples = next()) yield samples;
    } finally {
      this.call.engine_speech_close(recording);
    }
  }
}
