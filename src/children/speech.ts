import { answerParent } from "../common/ipc/parent.ts";
import type { SpeechCalls } from "../common/protocol/speech.ts";
import { messageOf, UserError } from "../common/support/errors.ts";
import { threadCount } from "../common/system/cores.ts";
import { NativeError } from "../runtime/library.ts";
import { openDevices } from "../runtime/open-devices.ts";
import { badFile } from "../runtime/speech/recording.ts";
import { Whisper } from "../runtime/speech/whisper.ts";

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
    async transcribe(job) {
      if (!whisper) throw new Error("no model is loaded");
      try {
        return await whisper.transcribe(job);
      } catch (error) {
        throw error instanceof NativeError ? badFile(`cannot be transcribed: ${error.message}`) : error;
      }
    },
  });
}
