import type { ModelSettings } from "../../common/inference/settings.ts";
import type { LoadPlan } from "../../common/protocol/load.ts";
import type { MemoryPlan } from "../../models/fit.ts";
import { askWorker } from "../supervisor/process.ts";
import { onFirstPresent } from "./first-present.ts";

/** The plan by which `openModel` would load a model, without loading. Throws `DoesNotFit`. */
export function planModel(settings: ModelSettings): Promise<LoadPlan> {
  return onFirstPresent(settings, (spec) => askWorker(spec.target, "plan", spec));
}

/** The context that `openModel` would choose and the memory that it would take, without loading. Throws `DoesNotFit`. */
export async function planMemory(settings: ModelSettings): Promise<MemoryPlan> {
  const plan = await planModel(settings);
  // The pools of a divided context may together be larger than the context that one request can use.
  return { ...plan.memory, contextSize: plan.settings.contextSize };
}
