import type { ModelSettings } from "../../../common/inference/settings.ts";
import { MiB } from "../../../common/support/units.ts";
import type { Gguf } from "../../../models/gguf/read.ts";
import { attentionHeads } from "../../../models/heads.ts";
import { type Attention, type AttentionChunk, causalChunk, type RotatedStore } from "../../kernels/operations.ts";
import { NO_KERNELS, VARIANTS } from "../../kernels/selection.ts";
import { type Effort, type Probe, repeated } from "./probe.ts";

export type CacheTypes = Pick<ModelSettings, "cacheTypeK" | "cacheTypeV">;

/** A kind of attention layer, with no batch. */
type Layer = Omit<Attention, "poolCells" | "chunks">;

const PAGED = { ...NO_KERNELS, attention: true };
const WITH_PROMPTS = { ...PAGED, promptAttention: true };

/** A prompt reads each cell many times, so it is timed over more cells than a GPU's cache holds. */
const TIMED_PROMPT = { tokens: 256, bytes: 64 * MiB, mostCells: 65536 };
const DECODE_CELLS = 8192;

/** The types of KV cache that paged attention reads. */
const PAGED_CACHE_TYPES = ["f16", "q8_0", "q4_0"];

/** llama.cpp rotates a quantized cache's values in blocks of this size, and its keys in the largest blocks that fit. */
const VALUES_BLOCK = 64;

/** The kinds of attention layers in a model, each with the features that the model uses. */
export function attentionLayers({ metadata, tensors }: Gguf, { cacheTypeK, cacheTypeV }: CacheTypes): Layer[] {
  const number = (key: string) => metadata.number(`${metadata.string("general.architecture")}.${key}`);
  const latent = number("attention.key_length_mla") !== undefined;
  return attentionHeads(metadata).map((heads) => ({
    kind: "attention",
    ...heads,
    keyType: cacheTypeK,
    valueType: latent ? cacheTypeK : cacheTypeV,
    latent,
    sinks: tensors.some(({ name }) => name.includes("attn_sinks")),
    softcap: number("attn_logit_softcapping") ?? 0,
  }));
}

export function attentionProbes(layers: Layer[], effort: Effort): Probe[] {
  const [main] = layers;
  if (!main) return [];
  const checks = layers.map(mixedBatch);
  const decodes: Probe = {
    kernel: "attention",
    ours: PAGED,
    theirs: NO_KERNELS,
    checks: [...layers.map(shortBatch), ...layers.flatMap(rotatedStores)],
    timed: [],
  };
  const prompts: Probe = { kernel: "promptAttention", ours: WITH_PROMPTS, theirs: PAGED, checks, timed: [] };
  if (effort === "check") return [decodes, { ...prompts, needsMatrices: true }];
  return [{ ...decodes, ...timedDecodes(main) }, ...layers.map((layer) => ({ ...prompts, ...timedPrompt(layer) }))];
}

function afterPrefix(first: number, cells: number): AttentionChunk["extents"] {
  return [
    [700, 300],
    [first, cells],
  ];
}

/** Decodes that share a prefix, one that does not, and a draft with a sliding window, with their cells out of order. */
function shortBatch(layer: Layer): Attention {
  const kvHeads = Math.min(layer.kvHeads, 2);
  const chunks = [
    ...[0, 50, 100].map((first) => causalChunk(afterPrefix(first, 40), 1)),
    causalChunk([[550, 100]], 1),
    causalChunk(afterPrefix(150, 90), 9, 200),
  ];
  const heads = Math.ceil(layer.heads / layer.kvHeads) * kvHeads;
  const rotationBlock = isRotated(layer.valueType, layer.valueSize) ? VALUES_BLOCK : 0;
  return { ...layer, heads, kvHeads, poolCells: 1024, chunks, rotationBlock };
}

function isRotated(type: string, headSize: number): boolean {
  return type.startsWith("q") && headSize % VALUES_BLOCK === 0;
}

/**
 * The writes of a layer's keys and values to a quantized cache. There are none for a cache that paged attention cannot
 * read: one check that runs and passes is enough to select a kernel, and llama.cpp's own write would be such a check.
 */
function rotatedStores({ kvHeads, keyType, keySize, valueType, valueSize }: Layer): RotatedStore[] {
  if (![keyType, valueType].every((type) => PAGED_CACHE_TYPES.includes(type))) return [];
  const caches = [
    // The keys' block is the largest power of two that divides their size.
    { type: keyType, size: keySize, block: keySize & -keySize },
    { type: valueType, size: valueSize, block: VALUES_BLOCK },
  ];
  return caches
    .filter(({ type, size }) => isRotated(type, size))
    .map(({ type, size, block }) => ({ kind: "rotatedStore", type, block, width: kvHeads * size, tokens: 3 }));
}

function mixedBatch(layer: Layer): Attention {
  const batch = shortBatch(layer);
  return { ...batch, chunks: [...batch.chunks, causalChunk(afterPrefix(300, 200), 130)] };
}

/** The values in one cell. */
function valuesOf({ kvHeads, keySize, valueSize, latent }: Layer): number {
  return kvHeads * (keySize + (latent ? 0 : valueSize));
}

function timedDecodes(layer: Layer): Pick<Probe, "timed" | "work"> {
  const bytes = 2 * DECODE_CELLS * valuesOf(layer);
  const timed = [1, 4].map((streams) => {
    const cells = DECODE_CELLS / streams;
    const chunks = Array.from({ length: streams }, (_, index) => causalChunk([[cells * index, cells]], 1));
    return repeated({ ...layer, poolCells: DECODE_CELLS, chunks }, bytes);
  });
  // Decoding a quantized cache is not bound by the memory's speed alone.
  const isF16 = layer.keyType === "f16" && layer.valueType === "f16";
  return { timed, work: isF16 ? { limit: "memory", amount: timed.length * bytes } : undefined };
}

function timedPrompt(layer: Layer): Pick<Probe, "timed" | "work" | "keySize" | "variants"> {
  const { heads, keySize, valueSize } = layer;
  const { tokens, bytes, mostCells } = TIMED_PROMPT;
  const poolCells = Math.min(256 * Math.ceil(bytes / (2 * valuesOf(layer)) / 256), mostCells);
  return {
    keySize,
    variants: VARIANTS.map((variant) => ({ ...WITH_PROMPTS, attentionVariants: [{ keySize, variant }] })),
    timed: [{ ...layer, poolCells, chunks: [causalChunk([[0, poolCells]], tokens)] }],
    work: { limit: "matrices", amount: 2 * tokens * (poolCells - tokens / 2) * heads * (keySize + valueSize) },
  };
}
