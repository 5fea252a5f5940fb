import { statSync } from "node:fs";
import { basename } from "node:path";
import type { ModelSettings } from "../../common/inference/settings.ts";
import type { SpeechJob, Transcription } from "../../common/inference/speech.ts";
import type { Caller } from "../../common/ipc/calls.ts";
import { Child } from "../../common/ipc/child.ts";
import { COMPILE_ALLOWANCE, Watchdog } from "../../common/ipc/watchdog.ts";
import type { SpeechCalls } from "../../common/protocol/speech.ts";
import type { Target } from "../../common/protocol/worker.ts";
import { selfCommand } from "../../common/support/self.ts";
import { activityOf } from "../../common/system/activity.ts";
import { requireRoom } from "../../models/room.ts";

/** The process of a speech model. A native call cannot be interrupted, so one that hangs or is given up ends it. */
export class SpeechProcess {
  /** Its ggml name. */
  device = "";
  readonly child: Child;
  private readonly calls: Caller<SpeechCalls>;
  private steps = 0;

  static async start(target: Target, settings: ModelSettings, signal: AbortSignal): Promise<SpeechProcess> {
    signal.throwIfAborted();
    // whisper.cpp copies the weights into memory of its own.
    requireRoom(basename(settings.path), statSync(settings.path).size);
    const process = new SpeechProcess(target, settings);
    const { child, calls } = process;
    try {
      const loaded = calls.call("load", { target, settings });
      process.device = await process.watch(loaded, () => activityOf(child.pid), signal);
      return process;
    } catch (error) {
      await child.kill();
      throw error;
    }
  }

  private constructor(
    readonly target: Target,
    private readonly settings: ModelSettings,
  ) {
    this.child = new Child(selfCommand("__speech"), {
      environment: target.environment,
      readOutput: (output) => output.on("data", () => this.steps++),
    });
    this.calls = this.child.connect<SpeechCalls>();
  }

  transcribe(job: SpeechJob, signal: AbortSignal): Promise<Transcription> {
    signal.throwIfAborted();
    return this.watch(this.calls.call("transcribe", job), () => `${this.steps}`, signal);
  }

  private async watch<Result>(answer: Promise<Result>, activity: () => string, signal: AbortSignal): Promise<Result> {
    const cancel = () => void this.child.kill();
    signal.addEventListener("abort", cancel);
    const watchdog = new Watchdog(this.settings.watchdogSeconds, {
      busy: () => true,
      // A step may compile kernels, or be a large encoder's whole pass on a slow processor.
      allowance: () => COMPILE_ALLOWANCE,
      activity,
      onStall: (seconds) => this.child.kill(`it made no progress for ${seconds} s`),
    });
    try {
      return await answer;
    } finally {
      watchdog.stop();
      signal.removeEventListener("abort", cancel);
    }
  }
}
