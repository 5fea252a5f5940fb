import type { ModelSettings } from "../../common/inference/settings.ts";
import type { LoadSpec } from "../../common/protocol/worker.ts";
import type { MemoryPlan } from "../../models/fit.ts";
import { askWorker } from "../supervisor/process.ts";
import { onFirstPresent } from "./first-present.ts";

/** The context that `openModel` would choose and the memory that it would take, without loading. Throws `DoesNotFit`. */
export function planMemory(settings: ModelSettings): Promise<MemoryPlan> {
  return onFirstPresent(settings, memoryOf);
}

/** The same for a prepared spec. Its own worker is asked in any case, which shows that the device is there. */
export async function memoryOf(spec: LoadSpec): Promise<MemoryPlan> {
  const own = await askWorker(spec.target, "estimate", spec);
  return spec.memory ?? own;
}
