import { DEFAULT_SETTINGS as DEFAULTS, type ModelSettings } from "../../common/inference/settings.ts";
import { UsageError } from "../../common/support/errors.ts";
import { draftSettings } from "./draft.ts";
import type { Flags } from "./flag.ts";
import { DEVICE, MEMORY, ROPE, SOURCE } from "./model-flags.ts";

const EXPERTS = String.raw`\.ffn_(up|down|gate|gate_up)_(ch|)exps`;

/**
 * The settings that follow from the flags alone. No file is read, so conflicting flags are refused before a download.
 */
export function flagSettings(flags: Flags): Omit<ModelSettings, "path" | "projector"> {
  const pooling = flags.get(SOURCE.pooling);
  const reranks = flags.get(SOURCE.rerank) || pooling === "rank";
  const loadMode = flags.get(MEMORY.loadMode) ?? "auto";
  return {
    task: reranks ? "rerank" : flags.get(SOURCE.embed) ? "embed" : "generate",
    pooling,
    adapters: [
      ...flags.all(SOURCE.adapters).flatMap((paths) => paths.map((path) => ({ path, scale: 1 }))),
      ...flags.all(SOURCE.scaledAdapters).flat(),
    ].map((adapter) => (flags.get(SOURCE.adaptersOff) ? { ...adapter, scale: 0 } : adapter)),
    rope: ropeSettings(flags),
    metadataOverrides: flags.has(SOURCE.metadataOverrides) ? flags.all(SOURCE.metadataOverrides).flat() : undefined,

    device: flags.get(DEVICE.device) ?? DEFAULTS.device,
    runtime: flags.get(DEVICE.runtime),
    rpc: flags.all(DEVICE.rpc).flat(),
    routePolicy: flags.get(DEVICE.routePolicy),
    layaModel: flags.get(DEVICE.layaModel),
    prefill: prefillSettings(flags),

    contextSize: flags.get(MEMORY.contextSize),
    parallel: flags.get(MEMORY.parallel) ?? DEFAULTS.parallel,
    maxQueue: flags.get(MEMORY.maxQueue) ?? DEFAULTS.maxQueue,
    threads: flags.get(DEVICE.threads),
    gpuLayers: flags.get(DEVICE.gpuLayers),
    tensorOverrides: tensorOverrides(flags),
    batchSize: flags.get(MEMORY.batchSize),
    microBatchSize: flags.get(MEMORY.microBatchSize),
    flashAttention: flags.get(MEMORY.flashAttention) ?? DEFAULTS.flashAttention,
    cacheTypeK: flags.get(MEMORY.cacheTypeK) ?? DEFAULTS.cacheTypeK,
    cacheTypeV: flags.get(MEMORY.cacheTypeV) ?? DEFAULTS.cacheTypeV,
    unifiedKv: flags.get(MEMORY.unifiedKv),
    divideContext: flags.get(MEMORY.contextSize) !== undefined && flags.get(MEMORY.parallel) !== undefined,
    mmap: flags.get(MEMORY.mmap) ?? (loadMode === "auto" ? DEFAULTS.mmap : loadMode.includes("mmap")),
    mlock: flags.get(MEMORY.mlock) ?? loadMode.includes("mlock"),
    lazy: { on: true, off: false, auto: undefined }[flags.get(MEMORY.lazy) ?? "auto"],
    expertCache: flags.get(MEMORY.expertCache),
    split: splitSettings(flags),

    draft: draftSettings(flags),
    cacheRam: flags.get(MEMORY.cacheRam),
    cacheDisk: flags.get(MEMORY.cacheDisk),
    warm: flags.get(DEVICE.warm) ?? (flags.get(DEVICE.warmup) === false ? "off" : DEFAULTS.warm),
    kernels: flags.get(DEVICE.kernels) ?? DEFAULTS.kernels,
    trial: flags.get(DEVICE.trial),
    watchdogSeconds: flags.get(DEVICE.watchdog) ?? DEFAULTS.watchdogSeconds,
  };
}

function ropeSettings(flags: Flags): ModelSettings["rope"] {
  const scale = flags.get(ROPE.scale);
  return {
    scaling: flags.get(ROPE.scaling),
    // As in llama-server, 0 for any of these three means the model's own value.
    frequencyBase: flags.get(ROPE.frequencyBase) || undefined,
    frequencyScale: flags.get(ROPE.frequencyScale) || (scale && 1 / scale),
    yarnOriginalContext: flags.get(ROPE.yarnOriginalContext) || undefined,
    yarnExtrapolationFactor: flags.get(ROPE.yarnExtrapolationFactor),
    yarnAttentionFactor: flags.get(ROPE.yarnAttentionFactor),
    yarnBetaFast: flags.get(ROPE.yarnBetaFast),
    yarnBetaSlow: flags.get(ROPE.yarnBetaSlow),
  };
}

function splitSettings(flags: Flags): ModelSettings["split"] {
  const split = {
    mode: flags.get(DEVICE.splitMode),
    shares: flags.get(DEVICE.shares),
    main: flags.get(DEVICE.mainGpu),
  };
  if (split.mode === "none") split.shares = undefined;
  return Object.values(split).some((value) => value !== undefined) ? split : undefined;
}

function prefillSettings(flags: Flags): ModelSettings["prefill"] {
  const device = flags.get(DEVICE.prefillDevice);
  const minTokens = flags.get(DEVICE.prefillMinTokens);
  if (device) return { device, minTokens: minTokens ?? 1024 };
  if (minTokens) throw new UsageError("--prefill-min-tokens needs --prefill-device");
  return undefined;
}

function tensorOverrides(flags: Flags): string[] {
  const layers = Array.from({ length: flags.get(DEVICE.cpuMoeLayers) ?? 0 }, (_, layer) => layer);
  return [
    ...flags.all(DEVICE.tensorOverrides).flat(),
    ...(flags.get(DEVICE.cpuMoe) ? [`${EXPERTS}=CPU`] : []),
    ...(layers.length > 0 ? [String.raw`blk\.(${layers.join("|")})${EXPERTS}=CPU`] : []),
  ];
}
