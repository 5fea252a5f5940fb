import { ladderOf } from "../../common/inference/shapes.ts";
import type { LoadSpec } from "../../common/protocol/worker.ts";
import { quantizesKv } from "../../models/attention-scratch.ts";
import type { Context, ContextOptions } from "../../runtime/core/context.ts";
import type { Limits } from "../scheduler/types.ts";
import {
  busyBatchSize,
  conversationSlots,
  copiesBetweenPools,
  needsCheckpoints,
  sequencesPerBatch,
  wantedBatchSize,
} from "./sizing.ts";

/** With fewer tokens than this in a batch, Vulkan dequantizes K and V again in every workgroup. */
const DEQUANTIZE_ONCE_TOKENS = 64;

/**
 * In a divided context, copying a slot moves all its cells, used or not. A device copies at least `cellsPerToken` in
 * the time that it computes one token, which gives the length of prefix from which a copy is quicker than computing.
 */
const COPY = { cellsPerToken: 256, leastTokens: 32 };

/** The scheduler's view of a context. `checkpoints` is how many fit in memory. */
export function schedulerLimits(
  spec: LoadSpec,
  context: Context,
  options: ContextOptions,
  checkpoints: number,
): Limits {
  const { settings, target } = spec;
  const { shapes } = target.profile;
  const shares = options.unifiedKv !== false;
  const checkpointed = needsCheckpoints(context.model.facts);
  const copies = copiesBetweenPools(spec, context.model.facts);
  const perBatch = sequencesPerBatch(target.profile);
  // Padding is dropped again, which a checkpointed model cannot do. A drafting model would have to compute it too.
  const pads = !shares && !checkpointed && perBatch === Infinity && ["none", "ngram"].includes(settings.draft.kind);
  const batchSize = Math.min(context.facts.batchSize, wantedBatchSize(spec));
  return {
    cells: shares ? context.facts.cells : Infinity,
    slots: conversationSlots(options),
    parallel: settings.parallel,
    shares,
    leastCopy: copies ? Math.max(COPY.leastTokens, context.facts.cellsPerSlot / COPY.cellsPerToken) : undefined,
    paddedSlotCells: pads ? context.facts.cellsPerSlot : undefined,
    checkpoints: checkpointed ? checkpoints : undefined,
    batchSize,
    busyBatchSize: Math.min(batchSize, busyBatchSize(target.profile, settings.parallel)),
    draftTokens: (options.outputs ?? 0) - settings.parallel,
    sequencesPerBatch: perBatch,
    ladder: shapes?.kind === "exact" ? ladderOf(shapes, batchSize) : undefined,
    minChunk: quantizesKv(settings) ? DEQUANTIZE_ONCE_TOKENS : 1,
  };
}
