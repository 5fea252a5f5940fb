import { basename } from "node:path";
import { UserError } from "../../common/support/errors.ts";
import { LEAST_SLOT_CELLS } from "../../models/division.ts";
import { Context } from "../../runtime/core/context.ts";
import type { Model } from "../../runtime/core/model.ts";
import { SplicingCopier } from "../cache/splicing-copier.ts";
import { type KvLayout, layoutOf } from "./kv-layout.ts";
import type { Planned, WorkerPlan } from "./plan.ts";
import { savableBytes } from "./sizing.ts";

export interface OpenContext {
  plan: WorkerPlan;
  context: Context;
  layout: KvLayout;
}

/**
 * Opens the planned context. Only a real context shows whether its slots can be saved one by one. If they cannot, engine
 * keeps the RAM and disk caches and does without dividing it.
 */
export function openContext(model: Model, { plan, asSet }: Omit<Planned, "devices">): OpenContext {
  const { settings, options, companions, joinAbove } = plan;
  const context = new Context(model, options);
  requireTask(plan, context);
  const savesSlots = plan.layout === "divided" && (settings.cacheRam !== 0 || settings.cacheDisk !== 0);
  // A drafter's state and a window's cells are further parts of a slot, which cannot be cut into blocks.
  const splices = savesSlots && !companions.drafter && !model.facts.slidingWindow;
  const splicer = splices ? SplicingCopier.open(context, options.slots) : undefined;
  const movableCells = splicer ? Math.floor(savableBytes(plan.memory) / splicer.cellBytes) : 0;
  if (!savesSlots || !joinAbove) {
    const movesAll = movableCells >= context.facts.cellsPerSlot;
    return { plan, context, layout: layoutOf(plan, context, options, movesAll ? splicer : undefined) };
  }
  if (movableCells < Math.min(LEAST_SLOT_CELLS, joinAbove)) {
    context[Symbol.dispose]();
    return openContext(model, { plan: asSet, asSet });
  }
  const capped = { ...plan, joinAbove: Math.min(joinAbove, movableCells) };
  return { plan: capped, context, layout: layoutOf(capped, context, options, splicer) };
}

function requireTask({ settings }: WorkerPlan, { facts, model }: Context): void {
  const name = basename(settings.path);
  if (settings.task !== "generate") {
    if (!facts.pooling)
      throw new UserError(`${name} does not say how to pool its outputs: add --pooling mean, cls or last`);
  } else if (!facts.remembers) {
    throw new UserError(`${name} is an encoder and cannot generate: add --embeddings or --reranking`);
  } else if (!model.facts.autoregressive) {
    throw new UserError(`${name} is an encoder-decoder or diffusion model, which this engine does not run`);
  }
}
