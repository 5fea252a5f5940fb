import { UserError } from "../support/errors.ts";
import type { WarmProgress } from "../warmup/warmer.ts";
import { WorkerLost } from "../ipc/calls.ts";
import { askWorker, WorkerProcess } from "./process.ts";
import type { Job } from "../protocol/worker.ts";
import { COMPILE_ALLOWANCE, Watchdog } from "./watchdog.ts";

export function isWarm({ shapes, skipped, compiled }: WarmProgress): boolean {
  return skipped + compiled === shapes;
}

/** How much of a job's shape set is warm. It loads no weights. */
export function checkWarmth(job: Job): Promise<WarmProgress> {
  return askWorker(job.target, "warmth", job);
}

/** Compiles what is cold of a job's shape set, in a worker of its own. */
export async function warmUp(job: Job, onProgress: (progress: WarmProgress) => void): Promise<WarmProgress> {
  const before = await checkWarmth(job);
  if (isWarm(before)) return before;

  const worker = new WorkerProcess(job.target);
  const done = Promise.withResolvers<WarmProgress>();
  // Loading takes as long as the disk makes it, so only what follows is watched.
  const watchdog = new Watchdog(job.settings.watchdogSeconds, {
    busy: () => !worker.main.busy,
    allowance: () => COMPILE_ALLOWANCE,
    onStall: (seconds) => worker.kill(`it made no progress for ${seconds} s`),
  });
  worker.onEvent = (event) => {
    watchdog.progress();
    if (event.type !== "warm") return;
    onProgress(event.progress);
    if (isWarm(event.progress)) done.resolve(event.progress);
  };
  try {
    onProgress(before);
    await worker.main.call("load", { ...job, settings: { ...job.settings, warm: "block" }, selfTest: false });
    const progress = await Promise.race([done.promise, worker.ended.then(() => before)]);
    await worker.main.call("flush", 0);
    return progress;
  } catch (error) {
    throw error instanceof WorkerLost
      ? new UserError(`the worker ended while warming ${job.model.path}: ${error.message}`)
      : error;
  } finally {
    watchdog.stop();
    await worker.kill();
  }
}
