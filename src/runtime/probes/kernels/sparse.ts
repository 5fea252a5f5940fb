// The probes of the kernels that only Flash-Next and DeepSeek V4 use.
import type { Gguf } from "../../../models/gguf/read.ts";
import { attentionHeads } from "../../../models/heads.ts";
import type { SparseAttention, StreamSteps } from "../../kernels/operations.ts";
import { ALL_KERNELS, NO_KERNELS } from "../../kernels/selection.ts";
import type { CacheTypes } from "./attention.ts";
import type { Probe } from "./probe.ts";

/**
 * A decode that chooses among more blocks than one workgroup scores, a draft, and a prompt whose first tokens still read
 * all that they see.
 */
const BATCH: Pick<SparseAttention, "budget" | "block" | "chunks"> = {
  budget: 18,
  block: 4,
  chunks: [
    [1201, 1],
    [300, 3],
    [90, 90],
  ],
};

/** Each count has its products read the streams in another layout. */
const STREAM_TOKENS = [1, 16, 130];

/** Neither is timed: sparse attention decides how a model's memory is laid out, and each step replaces several. */
export function sparseProbes({ metadata }: Gguf, { cacheTypeK, cacheTypeV }: CacheTypes): Probe[] {
  const architecture = metadata.string("general.architecture");
  const [heads] = attentionHeads(metadata);
  const isDeepSeek = architecture === "deepseek4";
  if (!heads || !(isDeepSeek || architecture === "qwen4exp")) return [];
  const size = (key: string) => metadata.number(`${architecture}.attention.indexer.${key}`) ?? 0;
  const attention: SparseAttention = {
    kind: "sparseAttention",
    ...heads,
    ...(isDeepSeek
      ? { keyType: "f16", valueType: "f16", latent: true, sinks: true }
      : { keyType: cacheTypeK, valueType: cacheTypeV }),
    indexer: { heads: size("head_count"), headSize: size("key_length"), weighted: isDeepSeek },
    ...BATCH,
  };
  const connection = isDeepSeek ? "mixed" : "gated";
  const base: StreamSteps = { kind: "streams", connection, type: "f16", width: 256, tokens: 1 };
  const steps = STREAM_TOKENS.map((tokens) => ({ ...base, tokens }));
  // A gated read also computes the strengths, if their weights are f32.
  if (!isDeepSeek) steps.push({ ...base, type: "f32" });
  const withProducts = { ...NO_KERNELS, streams: true, denseProducts: ALL_KERNELS.denseProducts };
  const untimed = { theirs: NO_KERNELS, timed: [] };
  return [
    { kernel: "sparseAttention", ours: { ...NO_KERNELS, sparseAttention: true }, checks: [attention], ...untimed },
    { kernel: "streams", ours: withProducts, checks: steps, ...untimed },
  ];
}
