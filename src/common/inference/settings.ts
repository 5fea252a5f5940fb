export const CACHE_TYPES = ["f32", "f16", "bf16", "q8_0", "q4_0", "q4_1", "iq4_nl", "q5_0", "q5_1"] as const;
export type CacheType = (typeof CACHE_TYPES)[number];

export const SPLIT_MODES = ["none", "layer", "row", "tensor"] as const;

export type Pooling = "none" | "mean" | "cls" | "last" | "rank";

/** The model that drafts beside n-grams, if any. `maxTokens` bounds every draft. */
export type DraftSettings =
  | { kind: "none" }
  /** Drafts from n-grams. Unless `alone` is set, an MTP head in the model's file drafts too, where that pays. */
  | { kind: "ngram"; maxTokens?: number; alone?: true }
  | {
      kind: "model" | "mtp" | "dflash";
      /** Absent for an MTP head inside the model's own file. */
      path?: string;
      maxTokens?: number;
      minProbability?: number;
      /** Whether every draft is this model's, and as long as it may be. */
      fixed?: true;
      /** Set if the user did not ask for it, so that the model is loaded without it if it cannot be loaded with it. */
      optional?: true;
    };

/** Overrides of the model's own RoPE settings. */
export interface RopeSettings {
  scaling?: "none" | "linear" | "yarn";
  frequencyBase?: number;
  frequencyScale?: number;
  yarnOriginalContext?: number;
  yarnExtrapolationFactor?: number;
  yarnAttentionFactor?: number;
  yarnBetaFast?: number;
  yarnBetaSlow?: number;
}

/** A value that takes the place of one in the model's header. */
export interface MetadataOverride {
  key: string;
  type: string;
  value: string;
}

/** Without `--ctx-size`: room for an agent's long session, without taking memory for a million tokens. */
export const DEFAULT_CONTEXT = { generate: 65_536, embed: 8192, rerank: 8192 };

/** How to load and run one model. An absent field is chosen from the model and the device. */
export interface ModelSettings {
  /** The GGUF file, or the first of its shards. */
  path: string;
  task: "generate" | "embed" | "rerank";
  pooling?: Pooling;
  projector?: { path: string; offload: boolean };
  adapters: { path: string; scale: number }[];
  rope: RopeSettings;
  metadataOverrides?: MetadataOverride[];

  /** `auto`, a profile's name such as `vulkan`, or a ggml name such as `Vulkan0`. */
  device: string;
  runtime?: string;
  /** `HOST:PORT` of each node to split the model over. */
  rpc: string[];
  routePolicy?: string;
  layaModel?: string;
  /** The split route. `runtimes` is a hash of the installed runtimes, which is added when the model is opened. */
  prefill?: { device: string; minTokens: number; runtimes?: string };

  /** The KV cells that all requests share. */
  contextSize?: number;
  parallel: number;
  maxQueue: number;
  threads?: number;
  gpuLayers?: number;
  /** `PATTERN=BUFFER_TYPE`, as llama-server's `-ot` takes them. */
  tensorOverrides: string[];
  batchSize?: number;
  microBatchSize?: number;
  flashAttention: "auto" | "on" | "off";
  cacheTypeK: CacheType;
  cacheTypeV: CacheType;
  unifiedKv?: boolean;
  /** Whether the user gave both `-c` and `-np`, and so expects each slot to get its share of the context. */
  divideContext: boolean;
  mmap: boolean;
  mlock: boolean;
  /** Whether tables that are only looked up stay in the file. Unless set, they do if the model fits no other way. */
  lazy?: boolean;
  /**
   * The most bytes of a mixture's experts to keep in memory. The others are read from the file when they are needed, and 0
   * keeps them all. Unless set, all are kept if the model fits in any way.
   */
  expertCache?: number;
  /** How several devices divide the model: the fraction of each or, in the mode `none`, which one takes it all. */
  split?: { mode?: (typeof SPLIT_MODES)[number]; shares?: number[]; main?: number };

  draft: DraftSettings;
  /** Limits of the prompt cache's tiers in bytes; 0 turns one off. */
  cacheRam?: number;
  cacheDisk?: number;
  warm: "auto" | "block" | "off";
  /** Whether our own Vulkan kernels run. With `auto`, each does where a probe has found it right and no slower. */
  kernels: "auto" | "on" | "off";
  /** `false` serves on an added runtime's device without trying it first. */
  trial?: boolean;
  watchdogSeconds: number;
}

export const DEFAULT_SETTINGS: Omit<ModelSettings, "path"> = {
  task: "generate",
  adapters: [],
  rope: {},
  device: "auto",
  rpc: [],
  parallel: 4,
  maxQueue: 1024,
  tensorOverrides: [],
  flashAttention: "auto",
  cacheTypeK: "f16",
  cacheTypeV: "f16",
  divideContext: false,
  mmap: true,
  mlock: false,
  draft: { kind: "ngram" },
  warm: "auto",
  kernels: "auto",
  watchdogSeconds: 120,
};

/** The projector's, the drafter's and each adapter's file, in that order. An absent one keeps its place. */
export function companionPaths({ projector, draft, adapters }: ModelSettings): (string | undefined)[] {
  return [projector?.path, "path" in draft ? draft.path : undefined, ...adapters.map(({ path }) => path)];
}
