import type { Pointer } from "bun:ffi";
import type { SpeechJob, Transcription } from "../../common/inference/speech.ts";
import type { Core } from "../core/core.ts";
import { encodeOptions } from "../core/options.ts";
import { BridgeLibrary, cString } from "../library.ts";
import { Decoder } from "./decoder.ts";
import { type Heard, inPassages } from "./passages.ts";
import { SPEECH_SIGNATURES } from "./signatures.ts";

/** A speech model, on the backends that a core has loaded. A failed call throws a `NativeError`. */
export class Whisper extends BridgeLibrary<typeof SPEECH_SIGNATURES> {
  private readonly context: Pointer;
  private readonly decoder: Decoder;

  /** `device` is a ggml name. */
  constructor(
    core: Core,
    path: string,
    device: string,
    private readonly threads: number,
  ) {
    super(core.folder, "speech", SPEECH_SIGNATURES);
    this.decoder = new Decoder(core.folder);
    // whisper.cpp selects a device by its index among the GPUs.
    const gpus = core.devices().filter(({ kind }) => kind === "gpu" || kind === "integrated");
    const gpu = gpus.findIndex(({ name }) => name === device);
    this.context = this.pointer(
      this.call.engine_speech_load(encodeOptions({ path, gpu_device: gpu < 0 ? undefined : gpu })),
    );
  }

  async transcribe({ file, timesWords, mostMinutes, ...job }: SpeechJob): Promise<Transcription> {
    const assumed = this.text(this.call.engine_speech_language(this.context, cString(job.language ?? "en")));
    const recording = this.decoder.samples(file, mostMinutes);
    const result = await inPassages(recording, mostMinutes, ({ samples, continues }): Heard => {
      const options = encodeOptions({ ...job, continues, token_timestamps: timesWords, n_threads: this.threads });
      return JSON.parse(this.text(this.call.engine_speech_transcribe(this.context, samples, samples.length, options)));
    });
    return { ...result, language: result.language ?? assumed };
  }
}
