import { DEVICE, MEMORY, SOURCE } from "../flags/model-flags.ts";

const { path, repository, token, offline } = SOURCE;
const { runtime, gpuLayers, threads, tensorOverrides, cpuMoe, cpuMoeLayers, kernels, watchdog } = DEVICE;
const { microBatchSize, flashAttention, cacheTypeK, cacheTypeV } = MEMORY;

/** The flags of `serve` that `check` and `gates` take too. They choose the other settings themselves. */
export const TRIAL_FLAGS = {
  Model: { path, repository, token, offline },
  "As for serve": {
    ...{ runtime, gpuLayers, threads, tensorOverrides, cpuMoe, cpuMoeLayers, kernels, watchdog },
    ...{ microBatchSize, flashAttention, cacheTypeK, cacheTypeV },
  },
};
