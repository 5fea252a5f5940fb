import type { ModelSettings } from "../inference/settings.ts";
import type { MemoryPlan } from "../models/fit.ts";
import { askWorker } from "../worker/process.ts";
import { onFirstPresent } from "./first-present.ts";

/** The context that `openModel` would choose and the memory that it would take, without loading. Throws `DoesNotFit`. */
export function planMemory(settings: ModelSettings): Promise<MemoryPlan> {
  return onFirstPresent(settings, (job) => askWorker(job.target, "estimate", job));
}
