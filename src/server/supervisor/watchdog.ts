/** A step may take this many times as long as the slowest that has finished, for a large model on a slow device. */
const SLOWEST_STEP_FACTOR = 4;

/** A device's driver may compile for this many times `--watchdog`. */
export const COMPILE_ALLOWANCE = 3;

export interface Watch {
  busy(): boolean;
  /** Multiplies the limit, while kernels may be compiling. */
  allowance(): number;
  onStall(seconds: number): void;
  /** A change in this is progress. */
  activity?(): string;
  /** Whether a pause in the work keeps the time so far, for work that goes on although nobody waits for it. */
  cumulative?: boolean;
}

/** Notices a worker that has work and makes no progress. */
export class Watchdog {
  private stalledMs = 0;
  private slowestStepMs = 0;
  private readonly timer?: Timer;

  /** `seconds` of 0 turns the watchdog off. */
  constructor(seconds: number, watch: Watch) {
    if (seconds <= 0) return;
    const tickMs = Math.min(1000, 250 * seconds);
    let activity: string | undefined;
    // Ticks are counted rather than the clock read, so that time in which the whole server stood still is not.
    const check = () => {
      const limit = Math.max(1000 * seconds * watch.allowance(), SLOWEST_STEP_FACTOR * this.slowestStepMs);
      const before = activity;
      activity = watch.activity?.();
      if (activity !== before) this.progress();
      if (watch.busy()) this.stalledMs += tickMs;
      else if (watch.cumulative) return;
      else this.stalledMs = 0;
      if (this.stalledMs > limit) watch.onStall(Math.round(limit / 1000));
    };
    this.timer = setInterval(check, tickMs).unref();
  }

  progress(stepMs = 0): void {
    this.stalledMs = 0;
    this.slowestStepMs = Math.max(this.slowestStepMs, stepMs);
  }

  stop(): void {
    clearInterval(this.timer);
  }
}
