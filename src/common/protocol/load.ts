import type { ExpertCacheSize } from "../../models/experts.ts";
import type { ModelFacts } from "../../models/facts.ts";
import type { MemoryPlan } from "../../models/fit.ts";
import type { Runtime } from "../../runtime/manifest.ts";
import type { DeviceProfile } from "../inference/profile.ts";
import type { ModelSettings } from "../inference/settings.ts";
import type { Shape } from "../inference/shapes.ts";

/** Where a worker runs. */
export interface Target {
  runtime: Runtime;
  profile: DeviceProfile;
  /** ggml names; without them, the registry's first device. */
  deviceNames?: string[];
  /** Environment variables to set besides the front's own. `undefined` removes one. */
  environment: Record<string, string | undefined>;
  /** Why this target was chosen, for the log and the reply's header. */
  reason: string;
}

/** What the front has learned from probes and from earlier workers. Each overrules the user's settings. */
export interface LoadLimits {
  /** The device may hold only one request at a time. */
  oneSequence?: true;
  /** The context must not be divided among the slots. */
  onePool?: true;
  /** Kernels must be compiled only as requests need them. */
  noWarmUp?: true;
  /** The longest chunk of a prompt that has not lost the device. */
  microBatchSize?: number;
  /** The context for which requests have been accepted already. */
  contextSize?: number;
  /** Another worker holds memory that this one could have, so a mixture that does not fit gets no expert cache unasked. */
  sharesMemory?: true;
}

/** What a worker is asked to load. The settings are the user's, and may leave choices open. */
export interface LoadSpec {
  target: Target;
  settings: ModelSettings;
  model: ModelFacts;
  limits?: LoadLimits;
  /** The built-in runtime's estimate, for a runtime that cannot make its own. */
  memory?: MemoryPlan;
  /** Narrows the shape set to prompts of this length, or replaces it. With `tune`, kernels are timed first. */
  warmUp?: { maxPrompt?: number; shapes?: Shape[]; tune?: boolean };
}

/** How a spec is loaded, with every choice made. The worker makes it, and the front believes nothing else. */
export interface LoadPlan extends Omit<LoadSpec, "limits"> {
  settings: ModelSettings & Required<Pick<ModelSettings, "contextSize" | "microBatchSize">>;
  memory: MemoryPlan;
  /** Whether all slots share one KV pool, or each has its own. */
  layout: "shared" | "divided";
  /** Set if engine divided the context unasked. A request of more tokens than this makes it join the pools. */
  joinAbove?: number;
  /** Set if a mixture's experts are read from the file as they are needed. */
  expertCache?: ExpertCacheSize;
}
