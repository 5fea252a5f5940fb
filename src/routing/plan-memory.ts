import type { ModelSettings } from "../inference/settings.ts";
import { readFacts } from "../models/facts.ts";
import type { MemoryPlan } from "../models/fit.ts";
import { DeviceAbsent } from "../worker/calls.ts";
import { askWorker } from "../worker/process.ts";
import { chooseTargets } from "./targets.ts";

/** The context that `openModel` would choose and the memory that it would take, without loading. Throws `DoesNotFit`. */
export async function planMemory(settings: ModelSettings): Promise<MemoryPlan> {
  const model = await readFacts(settings.path);
  let absence: unknown;
  for (const target of await chooseTargets(settings)) {
    try {
      return await askWorker(target, "estimate", { target, settings, model });
    } catch (error) {
      if (!(error instanceof DeviceAbsent)) throw error;
      absence = error;
    }
  }
  throw absence;
}
