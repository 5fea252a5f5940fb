import { statSync } from "node:fs";
import { basename } from "node:path";
import type { ModelSettings } from "../../common/inference/settings.ts";
import type { SpeechJob, Transcription } from "../../common/inference/speech.ts";
import { Child } from "../../common/ipc/child.ts";
import { within } from "../../common/ipc/restartable.ts";
import { COMPILE_ALLOWANCE } from "../../common/ipc/watchdog.ts";
import type { Target } from "../../common/protocol/load.ts";
import type { SpeechCalls } from "../../common/protocol/speech.ts";
import { selfCommand } from "../../common/support/self.ts";
import { activityOf } from "../../common/system/activity.ts";
import { requireRoom } from "../../models/room.ts";

/** The process of a speech model. A native call cannot be interrupted, so one that hangs or is cancelled ends it. */
export class SpeechProcess extends Child {
  /** The ggml name of its device. */
  device = "";
  private readonly calls = this.connect<SpeechCalls>();
  /** The child writes to its standard output at each step of a transcription. */
  private steps = 0;

  /** Rejects with `DoesNotFit` if the free memory cannot hold the model. */
  static async start(target: Target, settings: ModelSettings, signal?: AbortSignal): Promise<SpeechProcess> {
    signal?.throwIfAborted();
    // whisper.cpp does not map the file: it copies all the weights into memory of its own.
    requireRoom(basename(settings.path), statSync(settings.path).size);
    // One step may compile kernels, or be a large encoder's whole pass on a slow processor.
    const seconds = COMPILE_ALLOWANCE * settings.watchdogSeconds;
    const child = new SpeechProcess(target, seconds);
    try {
      const deadline = { seconds, activity: () => activityOf(child.pid), signal };
      child.device = await within(child, deadline, child.calls.call("load", { target, settings }));
      return child;
    } catch (error) {
      await child.kill();
      throw error;
    }
  }

  private constructor(
    readonly target: Target,
    private readonly stallSeconds: number,
  ) {
    super(selfCommand("__speech"), {
      environment: target.environment,
      readOutput: (output) => output.on("data", () => this.steps++),
    });
  }

  transcribe(job: SpeechJob, signal: AbortSignal): Promise<Transcription> {
    signal.throwIfAborted();
    const deadline = { seconds: this.stallSeconds, activity: () => `${this.steps}`, signal };
    return within(this, deadline, this.calls.call("transcribe", job));
  }
}
