import { basename } from "node:path";
import PQueue from "p-queue";
import type { Health } from "../../common/inference/inference.ts";
import type { ModelSettings } from "../../common/inference/settings.ts";
import type { SpeechJob, Transcription } from "../../common/inference/speech.ts";
import { ChildLost } from "../../common/ipc/calls.ts";
import { audioFormat } from "../../common/support/audio-format.ts";
import { DoesNotFit, RequestError, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { BUILT_IN } from "../../runtime/embedded.ts";
import { secondsByFfmpeg } from "../../runtime/speech/ffmpeg.ts";
import { checkLength } from "../../runtime/speech/recording.ts";
import { firstPresent } from "../placement/first-present.ts";
import { chooseTargets } from "../routing/targets.ts";
import type { Description, LoadOptions, ServedModel } from "../serving/served-model.ts";
import { SpeechProcess } from "./process.ts";

/** A speech model in a process of its own, which takes one recording at a time and is replaced when it ends. */
export class Transcriber implements ServedModel {
  private readonly queue = new PQueue({ concurrency: 1 });
  /** Apart from the other, so that a recording that is too long is refused without waiting for the model. */
  private readonly measuring = new PQueue({ concurrency: 1 });
  private readonly stopped = new AbortController();
  private open = 0;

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
    private readonly inTurn: LoadOptions["inTurn"],
    private running: SpeechProcess,
  ) {}

  describe(): Description {
    return { path: this.settings.path, facts: { device: this.running.device } };
  }

  /** A cancelled request ends the process too, so the lack of one is no fault. */
  health(): Health {
    return { status: "ok" };
  }

  /** Another model may have taken the ended process's memory since, and only the pool can make room again. */
  outdated(): string | undefined {
    return this.open === 0 && !this.running.child.alive ? "its process has ended" : undefined;
  }

  async transcribe(job: SpeechJob, left: AbortSignal): Promise<Transcription> {
    const { maxQueue } = this.settings;
    if (this.open > maxQueue) {
      throw new RequestError("busy", `${maxQueue} requests are already waiting: retry shortly, or raise --max-queue`);
    }
    const signal = AbortSignal.any([left, this.stopped.signal]);
    this.open++;
    try {
      if (!audioFormat(job.file)) await this.measuring.add(() => this.measure(job, signal), { signal });
      return await this.queue.add(() => this.run(job, signal), { signal });
    } catch (error) {
      const isModels = error instanceof ChildLost || error instanceof DoesNotFit;
      throw isModels ? new RequestError("unavailable", `the speech model failed: ${error.message}`) : error;
    } finally {
      this.open--;
    }
  }

  async stop(): Promise<void> {
    this.stopped.abort(new RequestError("unavailable", "the speech model was stopped"));
    await this.running.child.kill();
  }

  private async measure({ file, mostMinutes }: SpeechJob, signal: AbortSignal): Promise<void> {
    const late = AbortSignal.timeout(1000 * this.settings.watchdogSeconds);
    checkLength(await secondsByFfmpeg(file, 60 * mostMinutes, AbortSignal.any([signal, late])), mostMinutes);
  }

  private async run(job: SpeechJob, signal: AbortSignal): Promise<Transcription> {
    const { child, target } = this.running;
    if (!child.alive) {
      // Its memory has to be free first.
      await child.ended;
      this.running = await this.inTurn(() => SpeechProcess.start(target, this.settings, signal), signal);
    }
    return this.running.transcribe(job, signal);
  }
}
