import type { DeviceProfile } from "../common/inference/profile.ts";
import type { ModelSettings } from "../common/inference/settings.ts";
import type { LoadSpec, Target } from "../common/protocol/load.ts";
import { BUILT_IN } from "../runtime/embedded.ts";

/** In one pool for all sequences, llama.cpp runs these with dense attention in place of the sparse one they learned. */
const OWN_POOLS = ["minimax-m3"];

/**
 * The architectures whose KV cache in llama.cpp aborts when only a part of a sequence is copied. Requests that share one
 * pool make such a copy whenever they share a prefix.
 */
const WHOLE_COPIES = ["qwen4exp", "deepseek4", "deepseek41", "glm5-next"];

/**
 * The architectures whose table of n-gram embeddings stays in the file by default. That table is a quarter of the file,
 * and a token reads only 16 short rows of it.
 */
const LARGE_TABLES = ["qwen4exp"];

/** llama-server's default for `--batch-size`. */
const USUAL_MOST_TOKENS = 2048;

/** The user's settings, changed as the device, the model and the spec's limits require. A load's plan starts from these. */
export function requiredSettings({ target, settings, model, limits = {}, memory }: LoadSpec): ModelSettings {
  const { profile } = target;
  const ownPools = OWN_POOLS.includes(model.architecture) ? false : undefined;
  const rotatedExperts = model.hadamardStamp !== undefined && model.experts > 0;
  return {
    ...settings,
    contextSize: memory?.contextSize ?? limits.contextSize ?? settings.contextSize,
    parallel: limits.oneSequence ? 1 : settings.parallel,
    flashAttention: profile.requires?.flashAttention ? "on" : settings.flashAttention,
    unifiedKv: limits.oneSequence ? false : profile.requires?.unifiedKv || (settings.unifiedKv ?? ownPools),
    microBatchSize:
      limits.microBatchSize ??
      settings.microBatchSize ??
      (rotatedExperts ? profile.rotated?.expertBatchSize : undefined),
    lazy: settings.lazy ?? (LARGE_TABLES.includes(model.architecture) || undefined),
    split: lacksSplitMode(profile, settings) ? { ...settings.split, mode: "layer" } : settings.split,
    warm: limits.noWarmUp ? "off" : settings.warm,
  };
}

/**
 * Whether a model's requests can share one KV pool only if our kernels run it, since those replace llama.cpp's KV cache
 * with one of their own. Where they do not, each slot needs a pool of its own.
 */
export function needsOurMemoryToShare({ model, settings }: LoadSpec): boolean {
  return settings.task === "generate" && WHOLE_COPIES.includes(model.architecture);
}

/** Our patches give it to the CPU and to Vulkan. Other backends attend as they do upstream, in a patched runtime too. */
export function hasPagedAttention({ runtime, profile }: Target): boolean {
  return runtime.traits.attention === "paged" && /^(cpu|vulkan)$/i.test(profile.registry);
}

/** Only ROCm and CUDA have buffers that are split by rows. llama.cpp's split by tensors hides buffers from the fit. */
export function lacksSplitMode({ registry }: DeviceProfile, { split, rpc }: ModelSettings): boolean {
  const hasRows = /^(rocm|cuda)$/i.test(registry) && rpc.length === 0;
  return split?.mode === "tensor" || (split?.mode === "row" && !hasRows);
}

/** Why a spec's experts cannot be left in the file, if they cannot. */
export function whyNoExpertCache({ target, settings }: LoadSpec): string | undefined {
  if (settings.rpc.length > 0) return "--expert-cache cannot be combined with --rpc";
  return target.runtime.manifest.name === BUILT_IN ? undefined : `only the ${BUILT_IN} runtime has --expert-cache`;
}

/** The most tokens that a device computes at once. */
export function microBatchOf({ settings, target }: LoadSpec): number {
  return Math.min(settings.microBatchSize ?? target.profile.batchSize, settings.batchSize ?? USUAL_MOST_TOKENS);
}

/**
 * How many micro-batches a step of prompts has, in a context of so many cells. Where the layers are split over machines,
 * one machine computes a micro-batch while the next has the one before. Anywhere else several would gain nothing.
 */
export function microBatchesOf(spec: LoadSpec, cells: number): number {
  const { rpc, split, batchSize = USUAL_MOST_TOKENS } = spec.settings;
  const { library, shapes } = spec.target.profile;
  const machines = rpc.length + (library ? 1 : 0);
  if (machines < 2 || split?.mode === "none" || shapes?.kind === "exact") return 1;
  return Math.max(1, Math.floor(Math.min(batchSize, cells) / microBatchOf(spec)));
}
