/** A step may take this many times as long as the slowest that has finished, for a large model on a slow device. */
const SLOWEST_STEP_FACTOR = 4;

/** A device's driver may compile for this many times `--watchdog`. */
export const COMPILE_ALLOWANCE = 3;

export interface Watch {
  /** Whether there is work to make progress on. Without it, there always is. */
  busy?(): boolean;
  /** Multiplies the limit, while kernels may be compiling. */
  allowance?(): number;
  onStall(seconds: number): void;
  /** A change in this is progress. */
  activity?(): string;
  /** Set for work that goes on while nobody waits for it. The time so far is then kept when `busy` turns false. */
  cumulative?: boolean;
}

/** Notices a child that has work and makes no progress. */
export class Watchdog {
  private stalledMs = 0;
  private slowestStepMs = 0;
  private readonly timer?: Timer;

  /** `seconds` of 0 turns the watchdog off. */
  constructor(seconds: number, watch: Watch) {
    if (seconds <= 0) return;
    const tickMs = Math.min(1000, 250 * seconds);
    let activity: string | undefined;
    // Counting ticks, and not reading the clock, leaves out any time in which the whole server was suspended.
    const check = () => {
      const limit = Math.max(1000 * seconds * (watch.allowance?.() ?? 1), SLOWEST_STEP_FACTOR * this.slowestStepMs);
      const before = activity;
      activity = watch.activity?.();
      if (activity !== before) this.progress();
      if (watch.busy?.() ?? true) this.stalledMs += tickMs;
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
