import type { ModelSettings } from "../../common/inference/settings.ts";
import type { MemoryPlan } from "../../models/fit.ts";
import { askWorker } from "../supervisor/process.ts";
import { onFirstPresent } from "./first-present.ts";

/** The context that `openModel` would choose and the memory that it would take, without loading. Throws `DoesNotFit`. */
export async function planMemory(settings: ModelSettings): Promise<MemoryPlan> {
  return (await onFirstPresent(settings, (spec) => askWorker(spec.target, "plan", spec))).memory;
}
