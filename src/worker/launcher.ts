import { messageOf, UserError } from "../support/errors.ts";
import { log } from "../support/log.ts";
import { DeviceAbsent, WorkerLost } from "./calls.ts";
import { counter, WorkerProcess } from "./process.ts";
import type { Job, Loaded, Target } from "./protocol.ts";

/** A worker with its model loaded. */
export interface Launched {
  process: WorkerProcess;
  target: Target;
  loaded: Loaded;
}

/** A device that has had this many faults within the period, with no request to blame, is given up. */
const FLAKY = { faults: 5, periodMs: 600_000 };

/** A reload may take this long, plus some multiple of the first load, before it counts as hung. */
const RELOAD = { baseMs: 30_000, factor: 4 };

/** Starts workers for one model, on the first of its targets that works. */
export class Launcher {
  readonly nextId = counter();
  private faultTimes: number[] = [];
  private firstLoadMs = 0;

  constructor(
    private job: Omit<Job, "target">,
    private targets: Target[],
  ) {}

  /** Passes over a device that is absent. Any other failure is the user's to hear. */
  async start(signal?: AbortSignal): Promise<Launched> {
    const began = performance.now();
    const launched = await this.firstThatWorks(
      (error) => error instanceof DeviceAbsent,
      false,
      () => signal,
    );
    this.firstLoadMs = performance.now() - began;
    // Requests were accepted for this context, so a replacement must not choose another.
    this.job = { ...this.job, settings: { ...this.job.settings, contextSize: launched.loaded.memory.contextSize } };
    return launched;
  }

  /** Replaces a worker, passing over a device that fails to load or to compute. */
  restart(signal: AbortSignal, blamesDevice: boolean): Promise<Launched> {
    const now = performance.now();
    if (blamesDevice) this.faultTimes = [...this.faultTimes.filter((time) => now - time < FLAKY.periodMs), now];
    if (this.faultTimes.length >= FLAKY.faults && this.targets.length > 1) this.passOver("it keeps failing");
    const limit = Math.ceil(
      RELOAD.baseMs + RELOAD.factor * this.firstLoadMs + 1000 * this.job.settings.watchdogSeconds,
    );
    return this.firstThatWorks(
      () => true,
      true,
      () => AbortSignal.any([signal, AbortSignal.timeout(limit)]),
      signal,
    );
  }

  private async firstThatWorks(
    mayPassOver: (error: unknown) => boolean,
    selfTest: boolean,
    attemptSignal: () => AbortSignal | undefined,
    stopped?: AbortSignal,
  ): Promise<Launched> {
    for (;;) {
      try {
        return await this.launch(selfTest, attemptSignal());
      } catch (error) {
        if (this.targets.length === 1 || stopped?.aborted || !mayPassOver(error)) throw error;
        this.passOver(messageOf(error));
      }
    }
  }

  private passOver(why: string): void {
    const [given, next, ...rest] = this.targets;
    if (!given || !next) return;
    log.info(`using ${next.profile.name} instead of ${given.profile.name}: ${why}`);
    this.targets = [{ ...next, reason: `${given.profile.name} is unavailable` }, ...rest];
    this.faultTimes = [];
  }

  private async launch(selfTest: boolean, signal?: AbortSignal): Promise<Launched> {
    signal?.throwIfAborted();
    const [target] = this.targets;
    if (!target) throw new UserError("no device can run this model");
    const process = new WorkerProcess(target, this.nextId);
    const abandon = () => process.kill("it did not finish loading");
    signal?.addEventListener("abort", abandon);
    try {
      return { process, target, loaded: await process.main.call("load", { ...this.job, target, selfTest }) };
    } catch (error) {
      await process.kill();
      if (!(error instanceof WorkerLost)) throw error;
      throw new UserError(
        `the ${target.profile.name} worker ended while loading ${this.job.model.path}: ${error.message}`,
      );
    } finally {
      signal?.removeEventListener("abort", abandon);
    }
  }
}
