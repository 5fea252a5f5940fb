import {
  CACHE_TYPES,
  DEFAULT_SETTINGS as DEFAULTS,
  type MetadataOverride,
  SPLIT_MODES,
} from "../../common/inference/settings.ts";
import { DRAFT } from "./draft.ts";
import { type FlagGroups, type Flags, flag, type Reader } from "./flag.ts";
import { FOREIGN } from "./foreign.ts";
import * as read from "./readers.ts";

const scaledAdapter: Reader<{ path: string; scale: number }> = {
  placeholder: "FILE:SCALE",
  read(value, folder) {
    const [, path, scale] = value.match(/^(.+):([^:]+)$/) ?? [];
    if (!path || !scale) return read.reject("FILE:SCALE", value);
    return { path: read.path().read(path, folder), scale: read.decimal().read(scale) };
  },
};

/** The forms of each type's values. llama.cpp has room for 127 bytes in a key or a text. */
const METADATA_VALUES = new Map([
  ["int", /^[+-]?\d{1,18}$/],
  ["float", read.DECIMAL],
  ["bool", /^(true|false)$/],
  ["str", /^/],
]);

const metadataOverride: Reader<MetadataOverride> = {
  placeholder: "KEY=TYPE:VALUE",
  read(text) {
    const [, key = "", type = "", value = ""] = text.match(/^([^=]+)=(\w+):(.*)$/s) ?? [];
    const fits = [key, value].every((part) => Buffer.byteLength(part) < 128);
    if (fits && METADATA_VALUES.get(type)?.test(value)) return { key, type, value };
    return read.reject("KEY=TYPE:VALUE, with a TYPE of int, float, bool or str and under 128 bytes a part", text);
  },
};

const cacheType = read.choice(CACHE_TYPES, "TYPE");

/** The flags that name a model. Every command that takes a model lists them. */
export const MODEL_SOURCE = {
  path: flag("-m --model $MODEL", read.text("PATH"), "A GGUF file, or a safetensors folder with an optional :QUANT"),
  repository: flag(
    "-hf -hfr --hf-repo $HF_REPO",
    read.text("REPO[:QUANT]"),
    "A model on Hugging Face, downloaded once",
  ),
  token: flag("-hft --hf-token", read.text("TOKEN"), "The token for a private repository (default: HF_TOKEN)"),
  offline: flag("--offline $OFFLINE", read.toggle, "Use only what is already downloaded"),
};

export function namesModel(flags: Flags): boolean {
  return flags.has(MODEL_SOURCE.path) || flags.has(MODEL_SOURCE.repository);
}

export const SOURCE = {
  ...MODEL_SOURCE,
  aliases: flag("-a --alias $ALIAS", read.list(read.text("NAME")), "The model's name in the API"),
  tags: flag("--tags $TAGS", read.list(read.text("TAG")), "Words that /v1/models lists with it"),
  metadataOverrides: flag("--override-kv", read.list(metadataOverride), "Replaces values of the model's header"),
  embed: flag("--embedding --embeddings $EMBEDDINGS", read.toggle, "Load the model to make embeddings"),
  rerank: flag("--reranking --rerank $RERANKING", read.toggle, "Load the model to rerank"),
  pooling: flag(
    "--pooling $POOLING",
    read.choice(["none", "mean", "cls", "last", "rank"]),
    "Replaces the model's own pooling",
  ),
  projector: flag("-mm --mmproj $MMPROJ", read.path(), "The projector that lets the model see images or hear audio"),
  findProjector: flag(
    "--mmproj-auto !--no-mmproj !--no-mmproj-auto $MMPROJ_AUTO",
    read.toggle,
    "Use the projector that comes with the model (default: on)",
  ),
  offloadProjector: flag(
    "--mmproj-offload !--no-mmproj-offload $MMPROJ_OFFLOAD",
    read.toggle,
    "Run the projector on the GPU (default: on)",
  ),
  adapters: flag("--lora", read.list(read.path()), "LoRA adapters"),
  scaledAdapters: flag("--lora-scaled", read.list(scaledAdapter), "LoRA adapters, each with its strength"),
  adaptersOff: flag(
    "--lora-init-without-apply",
    read.toggle,
    "Load the adapters at a scale of 0, for requests to choose",
  ),
};

export const DEVICE = {
  device: flag(
    "-dev --device $DEVICE",
    read.withWords(read.text("DEVICE"), { none: "cpu" }),
    "auto, vulkan, hrx, rocm, npu, cpu, or a name from `engine devices` (default: auto)",
  ),
  engine: flag(
    "--engine",
    read.choice(["fastflowlm", "ryzenai", "zinc", "dwarfstar"]),
    "Have this server of another make run the model",
  ),
  runtime: flag("--runtime", read.text("NAME"), "The llama.cpp build to run on (default: the one with the device)"),
  gpuLayers: flag(
    "-ngl --n-gpu-layers --gpu-layers $N_GPU_LAYERS",
    read.orAuto(read.withWords(read.integer(0), { all: 999, "-2": 999 })),
    "Layers on the GPU (default: all)",
  ),
  threads: flag(
    "-t --threads $THREADS",
    read.orAuto(read.withWords(read.integer(1, 512), { 0: undefined })),
    "CPU threads",
  ),
  tensorOverrides: flag(
    "-ot --override-tensor $OVERRIDE_TENSOR",
    read.list(read.matching("PATTERN=BUFFER", /^.+=.+$/)),
    "Where to keep the tensors that match, as in exps=CPU",
  ),
  cpuMoe: flag("-cmoe --cpu-moe $CPU_MOE", read.toggle, "Keep all experts on the CPU"),
  cpuMoeLayers: flag(
    "-ncmoe --n-cpu-moe $N_CPU_MOE",
    read.integer(0, 999),
    "Keep the first N layers' experts on the CPU",
  ),
  rpc: flag("--rpc $RPC", read.list(read.matching("HOST:PORT", /^.+:\d{1,5}$/)), "Split the model over these nodes"),
  splitMode: flag(
    "-sm --split-mode $SPLIT_MODE",
    read.choice(SPLIT_MODES),
    "How several devices divide the model (default: layer)",
  ),
  shares: flag("-ts --tensor-split $TENSOR_SPLIT", read.shares, "Each device's share, nodes first, as in 3,1"),
  mainGpu: flag("-mg --main-gpu $MAIN_GPU", read.integer(0), "The device that takes all under --split-mode none"),
  routePolicy: flag("--route-policy", read.path(), "Choose a device for each class of request"),
  layaModel: flag("--laya-model", read.path(), "The model that assigns a request its class"),
  prefillDevice: flag("--prefill-device", read.text("DEVICE"), "Compute long prompts on this device"),
  prefillMinTokens: flag("--prefill-min-tokens", read.integer(1), "What counts as a long prompt (default: 1024)"),
  warm: flag(
    "--warm",
    read.choice(["auto", "block", "off"]),
    "Compile kernels when idle, before serving, or on first use",
  ),
  warmup: flag("--warmup !--no-warmup", read.toggle),
  kernels: flag(
    "--kernels ENGINE_KERNELS",
    read.choice(["auto", "on", "off"]),
    "engine's own kernels: those that prove right and no slower here, all, or none",
  ),
  trial: flag(
    "--trial !--no-trial",
    read.toggle,
    "Try an added runtime's device on each new kind of model (default: on)",
  ),
  watchdog: flag(
    "--watchdog",
    read.integer(1, 86_400, "SECONDS"),
    `Replace a worker that makes no progress for this long (default: ${DEFAULTS.watchdogSeconds})`,
  ),
};

export const MEMORY = {
  contextSize: flag(
    "-c --ctx-size $CTX_SIZE",
    read.orAuto(read.integer(0, Infinity)),
    "Tokens that all requests share; 0 is the model's trained length (default: what fits)",
  ),
  parallel: flag(
    "-np --parallel $N_PARALLEL",
    read.orAuto(read.integer(1, 256)),
    `Requests that run at once (default: ${DEFAULTS.parallel})`,
  ),
  maxQueue: flag(
    "--max-queue",
    read.integer(0),
    `Requests that may wait; more get 429 (default: ${DEFAULTS.maxQueue})`,
  ),
  batchSize: flag(
    "-b --batch-size $BATCH",
    read.integer(1),
    "Most tokens in a step (default: 2048, or a longer micro-batch that engine chooses)",
  ),
  microBatchSize: flag("-ub --ubatch-size $UBATCH", read.integer(1), "Most tokens that the device computes at once"),
  flashAttention: flag("-fa --flash-attn $FLASH_ATTN", read.onOffAuto, "Flash attention (default: auto)"),
  cacheTypeK: flag("-ctk --cache-type-k $CACHE_TYPE_K", cacheType, `${CACHE_TYPES.join(", ")} (default: f16)`),
  cacheTypeV: flag("-ctv --cache-type-v $CACHE_TYPE_V", cacheType, "The same for V"),
  unifiedKv: flag(
    "-kvu --kv-unified !-no-kvu !--no-kv-unified $KV_UNIFIED",
    read.toggle,
    "One KV pool for all requests",
  ),
  cacheRam: flag("-cram --cache-ram $CACHE_RAM", read.orAuto(read.mebibytes), "RAM for cached prompts; 0 turns it off"),
  cacheDisk: flag("--cache-disk", read.orAuto(read.mebibytes), "Disk for cached prompts; 0 turns it off"),
  mmap: flag("--mmap !--no-mmap $MMAP", read.toggle, "Map the model's file rather than read it (default: on)"),
  mlock: flag("--mlock $MLOCK", read.toggle, "Keep the model from being swapped out"),
  lazy: flag(
    "-lzm --lazy-mode $LAZY_MODE",
    read.onOffAuto,
    "Leave per-layer embeddings on disk (default: auto, if the model fits no other way)",
  ),
  expertCache: flag(
    "--expert-cache",
    read.orAuto(read.mebibytes),
    "Memory for a mixture's experts, with the rest read from disk; 0 turns it off (default: auto, if the model fits no other way)",
  ),
  loadMode: flag(
    "-lm --load-mode $LOAD_MODE",
    read.choice(["auto", "none", "mmap", "mlock", "mmap+mlock", "dio"], "MODE"),
    "Sets --mmap and --mlock: auto, none, mmap, mlock or mmap+mlock",
  ),
};

export const ROPE = {
  scaling: flag(
    "--rope-scaling $ROPE_SCALING_TYPE",
    read.choice(["none", "linear", "yarn"]),
    "How to stretch the context",
  ),
  scale: flag("--rope-scale $ROPE_SCALE", read.positive, "Stretch the context by this factor"),
  frequencyBase: flag("--rope-freq-base $ROPE_FREQ_BASE", read.decimal(0), "Base frequency"),
  frequencyScale: flag("--rope-freq-scale $ROPE_FREQ_SCALE", read.decimal(0), "The inverse of --rope-scale"),
  yarnOriginalContext: flag("--yarn-orig-ctx $YARN_ORIG_CTX", read.integer(0), "The context before stretching"),
  yarnExtrapolationFactor: flag("--yarn-ext-factor $YARN_EXT_FACTOR", read.decimal(), "Extrapolation mix"),
  yarnAttentionFactor: flag("--yarn-attn-factor $YARN_ATTN_FACTOR", read.decimal(), "Attention magnitude"),
  yarnBetaFast: flag("--yarn-beta-fast $YARN_BETA_FAST", read.decimal(), "Low correction dimension"),
  yarnBetaSlow: flag("--yarn-beta-slow $YARN_BETA_SLOW", read.decimal(), "High correction dimension"),
};

/** The flags that say which model to load and how. `chosenModel` reads them. */
export const MODEL_FLAGS: FlagGroups = {
  Model: SOURCE,
  Devices: DEVICE,
  "Memory and batching": MEMORY,
  Drafting: DRAFT,
  "RoPE (default: the model's own)": ROPE,
  "llama-server's": FOREIGN,
};
