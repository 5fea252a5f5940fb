import { DEVICE, MEMORY, MODEL_SOURCE } from "../flags/model-flags.ts";

const { runtime, gpuLayers, threads, tensorOverrides, cpuMoe, cpuMoeLayers, kernels, watchdog } = DEVICE;
const { microBatchSize, flashAttention, cacheTypeK, cacheTypeV } = MEMORY;

/** The flags that say what computes each part of a model. */
export const COMPUTE = { runtime, gpuLayers, threads, tensorOverrides, cpuMoe, cpuMoeLayers };

/** The flags of `serve` that `check` and `gates` take too. They choose the other settings themselves. */
export const TRIAL_FLAGS = {
  Model: MODEL_SOURCE,
  "As for serve": { ...COMPUTE, kernels, watchdog, microBatchSize, flashAttention, cacheTypeK, cacheTypeV },
};
