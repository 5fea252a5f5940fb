/** A step may take this many times as long as the slowest that has finished, for a large model on a slow device. */
const SLOWEST_STEP_FACTOR = 4;

/** Notices a worker that has work and makes no progress. */
export class Watchdog {
  private progressAt = performance.now();
  private slowestStepMs = 0;
  private readonly timer?: Timer;

  /** `allowance` multiplies the limit, while kernels may be compiling. `seconds` of 0 turns the watchdog off. */
  constructor(seconds: number, watch: { busy(): boolean; allowance(): number; onStall(seconds: number): void }) {
    if (seconds <= 0) return;
    const check = () => {
      const limit = Math.max(1000 * seconds * watch.allowance(), SLOWEST_STEP_FACTOR * this.slowestStepMs);
      if (!watch.busy()) this.progress();
      else if (performance.now() - this.progressAt > limit) watch.onStall(Math.round(limit / 1000));
    };
    this.timer = setInterval(check, Math.min(1000, 250 * seconds)).unref();
  }

  progress(stepMs = 0): void {
    this.progressAt = performance.now();
    this.slowestStepMs = Math.max(this.slowestStepMs, stepMs);
  }

  stop(): void {
    clearInterval(this.timer);
  }
}
