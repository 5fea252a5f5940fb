import { answerParent } from "../ipc/parent.ts";
import type { SpeechCalls } from "../protocol/speech.ts";
import { NativeError } from "../runtime/library.ts";
import { Whisper } from "../runtime/speech/whisper.ts";
import { messageOf, RequestError, UserError } from "../support/errors.ts";
import { openDevices } from "../worker/open-devices.ts";
import { threadCount } from "../worker/sizing.ts";

/** The process that holds a speech model. */
export function runSpeechChild(): Promise<void> {
  let whisper: Whisper | undefined;
  return answerParent<SpeechCalls>({
    load({ target, settings }) {
      const { core, main } = openDevices(target, []);
      try {
        whisper = new Whisper(core, settings.path, main.name, threadCount(settings));
      } catch (error) {
        throw new UserError(
          `cannot load ${settings.path} (${messageOf(error)}): serve the model's safetensors original`,
        );
      }
      return main.name;
    },
    transcribe(job) {
      if (!whisper) throw new Error("no model is loaded");
      try {
        return whisper.transcribe(job);
      } catch (error) {
        throw error instanceof NativeError
          ? new RequestError("invalid", `file cannot be transcribed: ${error.message}`, "file")
          : error;
      }
    },
  });
}
