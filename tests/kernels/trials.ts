import { buildRuntime } from "../../scripts/build/runtime.ts";
import type { DeviceProfile } from "../../src/common/inference/profile.ts";
import { DEFAULT_SETTINGS, type ModelSettings } from "../../src/common/inference/settings.ts";
import { readFacts } from "../../src/models/facts.ts";
import { readRuntime } from "../../src/runtime/manifest.ts";
import { COMPARED_TOKENS } from "../../src/server/probes/predictions.ts";
import { Trial } from "../../src/server/supervisor/trial.ts";
import { tokensOf } from "../support/requests.ts";
import { ON_SOFTWARE_DEVICE } from "../support/vulkan.ts";

export const prompt = (length: number) => tokensOf(length, length);

/** Six sequences whose chunks have more lengths than a batch has calls of attention for. */
export const MIXED = [40, 41, 47, 60, 110, 300].map(prompt);

/** A model with all our kernels, on the CPU or on Mesa's software device. */
export async function open(profile: DeviceProfile, given: Partial<ModelSettings> & { path: string }): Promise<Trial> {
  const runtime = await readRuntime(await buildRuntime({ vulkan: true }));
  const target = { runtime, profile, environment: ON_SOFTWARE_DEVICE, reason: "a test" };
  const settings = {
    ...DEFAULT_SETTINGS,
    threads: 1,
    contextSize: 4096,
    parallel: 8,
    kernels: "on" as const,
    ...given,
  };
  return Trial.open({ target, settings, model: await readFacts(given.path) }, MIXED.length * COMPARED_TOKENS);
}
