import { basename } from "node:path";
import PQueue from "p-queue";
import type { ModelSettings } from "../inference/settings.ts";
import type { SpeechJob, Transcription } from "../inference/speech.ts";
import { type Caller, ChildLost } from "../ipc/calls.ts";
import { Child } from "../ipc/child.ts";
import { firstPresent } from "../placement/first-present.ts";
import type { SpeechCalls } from "../protocol/speech.ts";
import type { Target } from "../protocol/worker.ts";
import { chooseTargets } from "../routing/targets.ts";
import { BUILT_IN } from "../runtime/embedded.ts";
import { RequestError } from "../support/errors.ts";
import { log } from "../support/log.ts";
import { selfCommand } from "../support/self.ts";
import { decodable } from "./decodable.ts";

interface Running {
  child: Child;
  calls: Caller<SpeechCalls>;
  target: Target;
  device: string;
}

/** A speech model in a process of its own, which takes one recording at a time and is replaced when it ends. */
export class Transcriber {
  private readonly queue = new PQueue({ concurrency: 1 });
  private stopped = false;

  static async open(settings: ModelSettings): Promise<Transcriber> {
    const targets = await chooseTargets({ ...settings, runtime: BUILT_IN });
    const running = await firstPresent(targets, (target) => start(target, settings));
    log.info(`loaded ${basename(settings.path)} on ${running.device}, to turn speech into text`);
    return new Transcriber(settings, running);
  }

  private constructor(
    private readonly settings: ModelSettings,
    private running: Running,
  ) {}

  get device(): string {
    return this.running.device;
  }

  /** The job's file may be in any format that `decodable` takes. */
  async transcribe(job: SpeechJob, signal: AbortSignal): Promise<Transcription> {
    const { maxQueue } = this.settings;
    if (this.queue.size + this.queue.pending > maxQueue) {
      throw new RequestError("busy", `${maxQueue} requests are already waiting: retry shortly, or raise --max-queue`);
    }
    return this.queue.add(async () => {
      signal.throwIfAborted();
      const file = await decodable(job.file, job.mostMinutes, signal);
      if (!this.running.child.alive && !this.stopped) this.running = await start(this.running.target, this.settings);
      const { child, calls } = this.running;
      if (this.stopped) await child.kill();
      signal.throwIfAborted();
      // A native call cannot be interrupted, and these models load in moments.
      const cancel = () => void child.kill();
      signal.addEventListener("abort", cancel);
      try {
        return await calls.call("transcribe", { ...job, file });
      } catch (error) {
        throw error instanceof ChildLost
          ? new RequestError("unavailable", `the speech model failed: ${error.message}`)
          : error;
      } finally {
        signal.removeEventListener("abort", cancel);
      }
    });
  }

  async stop(): Promise<void> {
    this.stopped = true;
    await this.running.child.kill();
  }
}

async function start(target: Target, settings: ModelSettings): Promise<Running> {
  const child = new Child(selfCommand("__speech"), { environment: target.environment });
  const calls = child.connect<SpeechCalls>();
  try {
    return { child, calls, target, device: await calls.call("load", { target, settings }) };
  } catch (error) {
    await child.kill();
    throw error;
  }
}
