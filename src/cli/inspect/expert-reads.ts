import type { LoadPlan } from "../../common/protocol/load.ts";
import { type ExpertCacheSize, expertBytes } from "../../models/experts.ts";
import type { Gguf } from "../../models/gguf/read.ts";

/**
 * A cache that holds a share of the experts is assumed to miss (1 − share) to this power of the router's choices. So the
 * most used half of the experts get 7 choices in 8.
 */
const SKEW = 3;

/** What a model with an expert cache reads from its file. The speeds are those that the disk alone would allow. */
export interface ExpertReads extends ExpertCacheSize {
  /** The bytes that a token of a reply is expected to read, and those that a whole chunk of a prompt reads at most. */
  tokenBytes: number;
  chunkBytes: number;
  /** Absent if the weights cannot be read here, as when they have not been converted yet. */
  speed?: { bytesPerSecond: number; replyTokensPerSecond: number; promptTokensPerSecond: number };
}

/** Nothing if the plan has no expert cache. */
export function expertReadsOf(gguf: Gguf, plan: LoadPlan, bytesPerSecond?: number): ExpertReads | undefined {
  const cache = plan.expertCache;
  if (!cache) return undefined;
  const { architecture, experts } = plan.model;
  const used = gguf.metadata.number(`${architecture}.expert_used_count`) ?? 1;
  const absent = 1 - cache.expertsPerLayer / experts;
  const allBytes = expertBytes(gguf);
  const tokenBytes = Math.round(((allBytes * used) / experts) * absent ** SKEW);
  const chunkBytes = Math.round(allBytes * absent);
  if (!bytesPerSecond || tokenBytes === 0) return { ...cache, tokenBytes, chunkBytes };
  const speed = {
    bytesPerSecond,
    replyTokensPerSecond: bytesPerSecond / tokenBytes,
    promptTokensPerSecond: (plan.settings.microBatchSize * bytesPerSecond) / chunkBytes,
  };
  return { ...cache, tokenBytes, chunkBytes, speed };
}
