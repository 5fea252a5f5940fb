import type { WarmProgress } from "../../common/inference/shapes.ts";
import { ChildLost } from "../../common/ipc/calls.ts";
import { COMPILE_ALLOWANCE, Watchdog } from "../../common/ipc/watchdog.ts";
import type { LoadSpec } from "../../common/protocol/load.ts";
import { UserError } from "../../common/support/errors.ts";
import { askWorker, WorkerProcess } from "./process.ts";

export function isWarm({ shapes, skipped, compiled }: WarmProgress): boolean {
  return skipped + compiled === shapes;
}

/** How much of a spec's shape set is warm. It loads no weights. */
export function checkWarmth(spec: LoadSpec): Promise<WarmProgress> {
  return askWorker(spec.target, "warmth", spec);
}

/** Compiles what is cold of a spec's shape set, in a worker of its own. */
export async function warmUp(spec: LoadSpec, onProgress: (progress: WarmProgress) => void): Promise<WarmProgress> {
  const before = await checkWarmth(spec);
  if (isWarm(before) || before.inMemoryOnly) return before;

  const worker = new WorkerProcess(spec.target);
  const done = Promise.withResolvers<WarmProgress>();
  const watchdog = new Watchdog(spec.settings.watchdogSeconds, {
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
    const load = worker.main.call("load", { ...spec, settings: { ...spec.settings, warm: "block" }, selfTest: false });
    await worker.loading(spec.settings.watchdogSeconds, load);
    const progress = await Promise.race([done.promise, worker.ended.then(() => before)]);
    await worker.main.call("flush", 0);
    return progress;
  } catch (error) {
    throw error instanceof ChildLost
      ? new UserError(`the worker ended while warming ${spec.model.path}: ${error.message}`)
      : error;
  } finally {
    watchdog.stop();
    await worker.kill();
  }
}
