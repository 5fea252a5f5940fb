import { ladderOf } from "../../common/inference/shapes.ts";
import { quantizesKv } from "../../models/attention-scratch.ts";
import type { Limits } from "../scheduler/types.ts";
import type { OpenContext } from "./open-context.ts";
import { busyBatchSize, needsCheckpoints, sequencesPerBatch } from "./sizing.ts";

/** With fewer tokens than this in a batch, Vulkan dequantizes K and V again in every workgroup. */
const DEQUANTIZE_ONCE_TOKENS = 64;

/** The scheduler's view of a context. `checkpoints` is how many fit in memory. */
export function schedulerLimits({ plan, context, layout }: OpenContext, checkpoints: number): Limits {
  const { settings, target, options } = plan;
  const { shapes } = target.profile;
  const batchSize = Math.min(context.facts.batchSize, settings.microBatchSize);
  return {
    ...layout.limits,
    parallel: settings.parallel,
    checkpoints: needsCheckpoints(context.model.facts) ? checkpoints : undefined,
    batchSize,
    microBatches: options.microBatches,
    busyBatchSize: Math.min(batchSize, busyBatchSize(target.profile, settings.parallel)),
    sparse: context.facts.attendsSparsely,
    draftTokens: (options.outputs ?? 0) - settings.parallel,
    sequencesPerBatch: sequencesPerBatch(target.profile),
    ladder: shapes?.kind === "exact" ? ladderOf(shapes, batchSize) : undefined,
    minChunk: quantizesKv(settings) ? DEQUANTIZE_ONCE_TOKENS : 1,
  };
}
