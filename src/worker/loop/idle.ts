import type { Archiver } from "../cache/archiver.ts";
import type { Scheduler } from "../scheduler/scheduler.ts";
import { type LoopParts, runWarmUpStep } from "./loop.ts";
import type { StepObserver, StepRecord } from "./step-record.ts";

/** Idle work waits for a pause this long, since a request often follows close on another, or on the load. */
export const PAUSE_MS = 250;

/** Slow saves wait for a longer pause. So does warm-up, once requests have begun, since its step can take seconds. */
export const LONG_PAUSE_MS = 5000;

/** How often idle work looks whether the disk has caught up. */
const DISK_POLL_MS = 25;

export interface IdleParts extends LoopParts {
  scheduler: Pick<Scheduler, "load" | "eraseCache">;
  archiver?: Pick<Archiver, "congested" | "savesAreSlow" | "saveNext">;
  /** Throws if the scheduler and llama.cpp disagree about the slots. */
  checkCells(): void;
}

/** What a worker does while it has no step to run: it checks its slots, saves cached prompts, and then warms up. */
export class IdleWork implements StepObserver {
  private workedAt = performance.now();
  private checked = true;

  constructor(private readonly parts: IdleParts) {}

  afterStep({ milliseconds }: Pick<StepRecord, "milliseconds">): void {
    this.checked = false;
    if (milliseconds > 0) this.workedAt = performance.now();
  }

  /** Does at most one small piece of work. Returns the milliseconds until there may be more, or `Infinity`. */
  advance(): number {
    const { scheduler, archiver, warmUp } = this.parts;
    // The check comes first, because warm-up fills slots without the scheduler's knowledge.
    if (!this.checked) this.parts.checkCells();
    this.checked = true;

    const paused = performance.now() - this.workedAt;
    const untilLongPause = Math.max(0, LONG_PAUSE_MS - paused);
    if (archiver?.congested) return DISK_POLL_MS;
    // An agent's steps may never leave a pause, and its landmarks are what a restart would miss most.
    if (paused < PAUSE_MS) return archiver?.savesAreSlow === false && archiver.saveNext("landmarks") ? 0 : PAUSE_MS;
    if (archiver?.savesAreSlow && untilLongPause > 0) return untilLongPause;
    if (archiver?.saveNext()) return 0;
    if (!warmUp?.pending) return Infinity;
    if (scheduler.load.usedCells === 0) runWarmUpStep(this.parts);
    else if (untilLongPause > 0) return untilLongPause;
    else scheduler.eraseCache();
    return 0;
  }
}
