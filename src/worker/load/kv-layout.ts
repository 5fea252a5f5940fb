import type { LoadSpec } from "../../common/protocol/load.ts";
import { hasPagedAttention } from "../../models/load-settings.ts";
import type { Context, ContextOptions } from "../../runtime/core/context.ts";
import { readWarnings } from "../../runtime/core/log-text.ts";
import type { RuntimeTraits } from "../../runtime/traits.ts";
import { BlockCopier, type Copier, type Slots } from "../cache/block-copier.ts";
import type { SplicingCopier } from "../cache/splicing-copier.ts";
import type { Split } from "../loop/split-slots.ts";
import { splitForAttention, splitForRollback } from "../loop/splits.ts";
import type { Limits } from "../scheduler/types.ts";
import { conversationSlots, copiesBetweenPools, needsCheckpoints, sequencesPerBatch } from "./sizing.ts";

/**
 * In a divided context, copying a slot moves all its cells, used or not. A device copies at least `cellsPerToken` in
 * the time that it computes one token, which gives the length of prefix from which a copy is quicker than computing.
 */
const COPY = { cellsPerToken: 256, leastTokens: 32 };

/** All that follows from whether a context's slots share one KV pool. */
export interface KvLayout {
  limits: Pick<Limits, "cells" | "slots" | "shares" | "leastCopy" | "paddedSlotCells">;
  /** Makes the copier of the slots' state. */
  copier(slots: Slots): Copier;
  /** Whether that copier can move blocks to the RAM and disk caches. */
  savesBlocks: boolean;
  /** How a step has to be split into batches, if at all. */
  split?: Split;
  /** Whether llama.cpp takes the drafts of a step in one pass only if they are equally long. */
  equalDrafts: boolean;
  /** Whether the replies beside a prompt's chunk cost a further pass over the weights. */
  repliesCostAPass: boolean;
  /** Whether each token reads the cells of every conversation, in a layout that nobody asked for. */
  crowds: boolean;
}

/** `splicer` is how a divided context reaches the RAM and disk caches, if it can. */
export function layoutOf(
  spec: LoadSpec,
  context: Context,
  options: ContextOptions,
  splicer?: SplicingCopier,
): KvLayout {
  const { settings, target } = spec;
  const { facts, model } = context;
  const { recurrent, slidingWindow } = model.facts;
  const shared = options.unifiedKv !== false;
  const slots = conversationSlots(options);
  const attention = attentionOf(spec, context);
  // llama.cpp's own recurrent memory takes drafts back from copies of the state, which a mixed batch can misplace.
  const keepsCopies = recurrent && !facts.replaysDrafts;
  const byRows = shared && attention === "rows" && !keepsCopies;
  // Padding is dropped again, which a checkpointed model cannot do. A drafting model would have to compute it too.
  const pads =
    !shared &&
    !needsCheckpoints(model.facts) &&
    sequencesPerBatch(target.profile) === Infinity &&
    ["none", "ngram"].includes(settings.draft.kind);
  const leastCopy = Math.max(COPY.leastTokens, facts.cellsPerSlot / COPY.cellsPerToken);
  return {
    limits: {
      cells: shared ? facts.cells : Infinity,
      slots,
      shares: shared,
      leastCopy: copiesBetweenPools(spec, model.facts) ? leastCopy : undefined,
      paddedSlotCells: pads ? facts.cellsPerSlot : undefined,
    },
    copier: (each) => splicer ?? new BlockCopier(each, { scratch: slots, recurrent, window: slidingWindow > 0 }),
    savesBlocks: shared || splicer !== undefined,
    split: keepsCopies ? (chunks) => splitForRollback(chunks, shared) : byRows ? splitForAttention : undefined,
    equalDrafts: keepsCopies || !shared,
    repliesCostAPass: byRows || !shared,
    crowds: attention === "pool" && settings.unifiedKv === undefined,
  };
}

/** Upstream's attention by rows needs flash attention and a backend that has it, which ROCm's does not. */
function attentionOf({ settings, target }: LoadSpec, { facts }: Context): RuntimeTraits["attention"] {
  if (hasPagedAttention(target)) return "paged";
  const rowsAreOff = settings.flashAttention === "off" || process.env.LLAMA_KV_ROWS_DISABLE;
  const lacksRows = target.runtime.traits.attention === "pool" || readWarnings(facts.warnings).attentionFellBack;
  return rowsAreOff || lacksRows ? "pool" : "rows";
}
