/** A step may take this many times as long as the slowest that has finished, for a large model on a slow device. */
const SLOWEST_STEP_FACTOR = 4;

/** A device's driver may compile for this many times `--watchdog`. */
export const COMPILE_ALLOWANCE = 3;

/** Notices a worker that has work and makes no progress. */
export class Watchdog {
  private stalledMs = 0;
  private slowestStepMs = 0;
  private readonly timer?: Timer;

  /** `allowance` multiplies the limit, while kernels may be compiling. `seconds` of 0 turns the watchdog off. */
  constructor(seconds: number, watch: { busy(): boolean; allowance(): number; onStall(seconds: number): void }) {
    if (seconds <= 0) return;
    const tickMs = Math.min(1000, 250 * seconds);
    // Ticks are counted rather than the clock read, so that time in which the whole server stood still is not.
    const check = () => {
      const limit = Math.max(1000 * seconds * watch.allowance(), SLOWEST_STEP_FACTOR * this.slowestStepMs);
      this.stalledMs = watch.busy() ? this.stalledMs + tickMs : 0;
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
