import { audioFormat } from "../../common/support/audio-format.ts";
import { BridgeLibrary } from "../library.ts";
import { stereoByFfmpeg } from "./ffmpeg.ts";
import { checkLength, type Samples } from "./recording.ts";
import { SPEECH_SIGNATURES } from "./signatures.ts";

/** Decodes recordings to what Whisper hears. A failed call throws a `NativeError`. */
export class Decoder extends BridgeLibrary<typeof SPEECH_SIGNATURES> {
  constructor(folder: string) {
    super(folder, "speech", SPEECH_SIGNATURES);
  }

  samples(file: Uint8Array, mostMinutes: number): Samples {
    return audioFormat(file) ? this.decode(file, mostMinutes) : this.convert(file);
  }

  private *decode(file: Uint8Array, mostMinutes: number): Generator<Float32Array> {
    checkLength(Number(this.text(this.call.engine_speech_measure(file, file.length))), mostMinutes);
    const recording = this.pointer(this.call.engine_speech_open(file, file.length));
    const next = () => this.floats(this.call.engine_speech_read(recording));
    try {
      for (let samples = next(); samples.length > 0; samples = next()) yield samples;
    } finally {
      this.call.engine_speech_close(recording);
    }
  }

  private async *convert(file: Uint8Array): AsyncGenerator<Float32Array> {
    for await (const stereo of stereoByFfmpeg(file)) {
      yield this.floats(this.call.engine_speech_mix(stereo, stereo.length / 2, 2));
    }
  }
}
