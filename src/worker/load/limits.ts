import { ladderOf } from "../../common/inference/shapes.ts";
import { quantizesKv } from "../../models/attention-scratch.ts";
import type { DrafterOptions } from "../../runtime/draft/drafted-context.ts";
import type { Limits } from "../scheduler/types.ts";
import type { OpenContext } from "./open-context.ts";
import { busyBatchSize, needsCheckpoints, sequencesPerBatch } from "./sizing.ts";

/** With fewer tokens than this in a batch, Vulkan dequantizes K and V again in every workgroup. */
const DEQUANTIZE_ONCE_TOKENS = 64;

/** Enough for the longest micro-batch of an agent's instructions. */
const CHECKPOINTS_PER_STEP = 8;

/** Of the checkpoints beyond one for each conversation, at most one in so many is set aside for a step's own. */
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

/** A checkpoint that ends a chunk costs a further pass over the weights. Those on the device need not end one. */
function checkpointLimits(
  { plan: { options }, context, layout }: OpenContext,
  checkpoints: number,
  drafter?: DrafterOptions,
): Pick<Limits, "checkpoints" | "checkpointsPerStep"> {
  if (!options.checkpointSlots) return { checkpoints };
  if (context.model.facts.slidingWindow > 0) {
    // A later micro-batch would overwrite the window, and so might a drafter's, which can be shorter.
    const keepsWindow = !drafter && (options.microBatches ?? 1) === 1;
    return { checkpoints, checkpointsPerStep: keepsWindow ? CHECKPOINTS_PER_STEP : 0 };
  }
  if (!context.facts.foreseesCheckpoints || (drafter && drafter.type !== "draft-mtp")) return { checkpoints };
  // These states are kept before the scheduler has made room for them, so they need slots that it does not count.
  const aside = Math.min(CHECKPOINTS_PER_STEP, Math.floor((checkpoints - layout.limits.slots) / SPARE_PER_ASIDE));
  return aside > 0 ? { checkpoints: checkpoints - aside, checkpointsPerStep: aside } : { checkpoints };
}
