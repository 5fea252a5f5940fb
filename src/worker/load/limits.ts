import { ladderOf } from "../../common/inference/shapes.ts";
import { quantizesKv } from "../../models/attention-scratch.ts";
import type { DrafterOptions } from "../../runtime/draft/drafted-context.ts";
import type { Limits } from "../scheduler/types.ts";
import type { OpenContext } from "./open-context.ts";
import { busyBatchSize, needsCheckpoints, sequencesPerBatch } from "./sizing.ts";

/** With fewer tokens than this in a batch, Vulkan dequantizes K and V again in every workgroup. */
const DEQUANTIZE_ONCE_TOKENS = 64;

/** The most checkpoints that a step takes within its chunks. A long micro-batch of an agent's instructions needs this many. */
const CHECKPOINTS_PER_STEP = 8;

/**
 * The checkpoints beyond one for each conversation are spare. A recurrent model reserves at most one in this many of
 * them for the checkpoints that a step takes within its chunks.
 */
const SPARE_PER_ASIDE = 3;

/** The scheduler's view of a context. `checkpoints` is how many fit in memory. */
export function schedulerLimits(open: OpenContext, checkpoints: number, drafter?: DrafterOptions): Limits {
  const { plan, context, layout } = open;
  const { settings, target, options } = plan;
  const { shapes } = target.profile;
  const batchSize = Math.min(context.facts.batchSize, settings.microBatchSize);
  return {
    ...layout.limits,
    parallel: settings.parallel,
    ...(needsCheckpoints(context.model.facts) && checkpointLimits(open, checkpoints, drafter)),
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

/**
 * How many checkpoints the scheduler may keep, and how many a step may take within its chunks. Ending a chunk at a
 * checkpoint costs a further pass over the weights, which only checkpoints that stay on the device can avoid.
 */
function checkpointLimits(
  { plan: { options }, context, layout }: OpenContext,
  checkpoints: number,
  drafter?: DrafterOptions,
): Pick<Limits, "checkpoints" | "checkpointsPerStep"> {
  if (!options.checkpointSlots) return { checkpoints };
  if (context.model.facts.slidingWindow > 0) {
    // The window's cells are shared only after the step. By then a second micro-batch would have overwritten them. A
    // drafter's micro-batches can be shorter than the model's, so it may compute several in one step.
    const keepsWindow = !drafter && (options.microBatches ?? 1) === 1;
    return { checkpoints, checkpointsPerStep: keepsWindow ? CHECKPOINTS_PER_STEP : 0 };
  }
  if (!context.facts.foreseesCheckpoints || (drafter && drafter.type !== "draft-mtp")) return { checkpoints };
  // A recurrent state within a chunk is stored during the step, before the scheduler has dropped an older checkpoint
  // for it. So some slots are kept out of the scheduler's count.
  const aside = Math.min(CHECKPOINTS_PER_STEP, Math.floor((checkpoints - layout.limits.slots) / SPARE_PER_ASIDE));
  return aside > 0 ? { checkpoints: checkpoints - aside, checkpointsPerStep: aside } : { checkpoints };
}
