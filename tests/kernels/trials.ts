import { buildRuntime } from "../../scripts/build/runtime.ts";
import type { DeviceProfile } from "../../src/common/inference/profile.ts";
import { DEFAULT_SETTINGS, type ModelSettings } from "../../src/common/inference/settings.ts";
import { readFacts } from "../../src/models/facts.ts";
import { readRuntime } from "../../src/runtime/manifest.ts";
import { compareLogits } from "../../src/runtime/probes/agreement.ts";
import { batchesOf, COMPARED_TOKENS } from "../../src/server/probes/predictions.ts";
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

/** The software device is slow at decoding, so these tests stop after 4 of the 16 decodes that `engine check` compares. */
const SKIPPED_DECODES = 12;

/** The logits near the end of each sequence, all computed at once. The slots below `firstSlot` keep what they hold. */
export async function predict(trial: Trial, sequences: number[][], firstSlot = 0): Promise<Float32Array[]> {
  const rows = sequences.map((): Float32Array[] => []);
  for (const batch of batchesOf(sequences, trial.facts).slice(0, -SKIPPED_DECODES)) {
    const outputs = await trial.compute(batch.map((chunk) => ({ ...chunk, slot: firstSlot + chunk.slot })));
    for (const [index, { slot }] of batch.entries()) rows[slot].push(outputs[index]);
  }
  return rows.map((parts) => new Float32Array(Bun.concatArrayBuffers(parts)));
}

/** The KL divergence between two results of `predict`. */
export function divergence(logits: Float32Array[], reference: Float32Array[]): number {
  return compareLogits(logits, reference, COMPARED_TOKENS - SKIPPED_DECODES).klDivergence;
}
