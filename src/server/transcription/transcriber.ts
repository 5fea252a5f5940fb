import { basename } from "node:path";
import type { Health } from "../../common/inference/inference.ts";
import type { ModelSettings } from "../../common/inference/settings.ts";
import type { SpeechJob, Transcription } from "../../common/inference/speech.ts";
import { ChildLost } from "../../common/ipc/calls.ts";
import { Restartable } from "../../common/ipc/restartable.ts";
import { audioFormat } from "../../common/support/audio-format.ts";
import { DoesNotFit, RequestError, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { BUILT_IN } from "../../runtime/embedded.ts";
import { secondsByFfmpeg } from "../../runtime/speech/ffmpeg.ts";
import { checkLength } from "../../runtime/speech/recording.ts";
import { firstPresent } from "../placement/first-present.ts";
import { chooseTargets } from "../routing/targets.ts";
import { Gate } from "../serving/gate.ts";
import type { Description, LoadOptions, ServedModel } from "../serving/served-model.ts";
import { SpeechProcess } from "./process.ts";

/** A speech model in a process of its own, which takes one recording at a time and is replaced when it ends. */
export class Transcriber implements ServedModel {
  private readonly transcribing = new Gate<SpeechJob>();
  /** Recordings are measured in a queue of their own, so that one that is too long is refused without waiting for the model. */
  private readonly measuring = new Gate<SpeechJob>();
  private readonly process: Restartable<SpeechProcess>;
  private readonly stopped = new AbortController();
  private requests = 0;

  static async open(settings: ModelSettings, { signal, inTurn }: LoadOptions): Promise<Transcriber> {
    const targets = await chooseTargets({ ...settings, runtime: BUILT_IN });
    const running = await firstPresent(targets, (target) => SpeechProcess.start(target, settings, signal)).catch(
      (error) => {
        throw error instanceof ChildLost ? new UserError(`its process ended while loading: ${error.message}`) : error;
      },
    );
    log.info(`loaded ${basename(settings.path)} on ${running.device}, to turn speech into text`);
    return new Transcriber(settings, inTurn, running);
  }

  private constructor(
    private readonly settings: ModelSettings,
    inTurn: LoadOptions["inTurn"],
    private latest: SpeechProcess,
  ) {
    this.process = new Restartable(async (signal = this.stopped.signal) => {
      this.latest = await inTurn(() => SpeechProcess.start(latest.target, settings, signal), signal);
      return this.latest;
    }, latest);
  }

  describe(): Description {
    return { path: this.settings.path, facts: { device: this.latest.device } };
  }

  /** A cancelled request ends the process too, so the lack of one is no fault. */
  health(): Health {
    return { status: "ok" };
  }

  /** Another model may have taken the ended process's memory since, and only the pool can make room again. */
  outdated(): string | undefined {
    return this.requests === 0 && !this.latest.alive ? "its process has ended" : undefined;
  }

  async transcribe(job: SpeechJob, left: AbortSignal): Promise<Transcription> {
    const { maxQueue } = this.settings;
    if (this.requests > maxQueue) {
      throw new RequestError("busy", `${maxQueue} requests are already waiting: retry shortly, or raise --max-queue`);
    }
    const signal = AbortSignal.any([left, this.stopped.signal]);
    this.requests++;
    try {
      if (!audioFormat(job.file)) await this.measuring.pass(job, () => this.measure(job, signal), signal);
      const run = async () => (await this.process.get(signal)).transcribe(job, signal);
      return await this.transcribing.pass(job, run, signal);
    } catch (error) {
      signal.throwIfAborted();
      const modelFailed = error instanceof ChildLost || error instanceof DoesNotFit;
      throw modelFailed ? new RequestError("unavailable", `the speech model failed: ${error.message}`) : error;
    } finally {
      this.requests--;
    }
  }

  async stop(): Promise<void> {
    this.stopped.abort(new RequestError("unavailable", "the speech model was stopped"));
    await this.process.kill();
  }

  private async measure({ file, mostMinutes }: SpeechJob, signal: AbortSignal): Promise<void> {
    const late = AbortSignal.timeout(1000 * this.settings.watchdogSeconds);
    checkLength(await secondsByFfmpeg(file, 60 * mostMinutes, AbortSignal.any([signal, late])), mostMinutes);
  }
}
