// An added runtime has none of our paged attention, so in one KV pool long conversations slow each other. There a context
// that was sized for its slots is divided among them, as llama-server does, until a request outgrows its share.
import { basename } from "node:path";
import { LEAST_SHARE, shareOf } from "../../common/inference/share.ts";
import type { LoadSpec } from "../../common/protocol/worker.ts";
import { UserError } from "../../common/support/errors.ts";
import { Context, type ContextOptions } from "../../runtime/core/context.ts";
import type { Model } from "../../runtime/core/model.ts";
import { SplicingCopier } from "../cache/splicing-copier.ts";
import type { Estimate } from "./estimate.ts";
import { contextOptions, copiesBetweenPools, spareRam } from "./sizing.ts";

/** A slot's cells may take this much of the spare RAM as they move. The rest is for its recurrent state. */
const SLOT_RAM = 0.9;

/** A context, with the spec and the options that say how its cells are laid out. */
export interface Pools {
  spec: LoadSpec;
  options: ContextOptions;
  context: Context;
  /** Where each slot has a pool of its own, the way to the RAM and disk tiers, if there is one. */
  splicer?: SplicingCopier;
  /** The most tokens of a request, where the context was divided unasked and can be joined again. */
  share?: number;
}

/** Divides the context where that loses nothing that one pool offers, and otherwise opens it as estimated. */
export function openPools(model: Model, estimate: Estimate): Pools {
  return openDivided(model, estimate) ?? openAsEstimated(model, estimate);
}

export function openAsEstimated(model: Model, estimate: Estimate): Pools {
  const { movable, ...pools } = open(model, estimate);
  return movable < pools.context.facts.cellsPerSlot ? { ...pools, splicer: undefined } : pools;
}

function openDivided(model: Model, estimate: Estimate): Pools | undefined {
  const { spec, memory, options, companions } = estimate;
  const share = shareOf(spec.settings, memory.contextSize);
  // LongRoPE's factors depend on a slot's cells, so joining the pools would change the model.
  if (!share || spec.model.longRopeAbove || companions.drafter || !copiesBetweenPools(spec, model.facts))
    return undefined;
  const divided = { ...spec, settings: { ...spec.settings, unifiedKv: false } };
  const cells = share * spec.settings.parallel;
  const { movable, ...pools } = open(model, {
    ...estimate,
    spec: divided,
    options: contextOptions(divided, model.facts, cells, { ...companions, rollback: options.rollback }),
  });
  if (!wantsTiers(spec)) return { ...pools, share };
  if (movable >= LEAST_SHARE) return { ...pools, share: Math.min(share, movable) };
  pools.context[Symbol.dispose]();
  return undefined;
}

/** `movable` is the most cells of one slot that its splicer has the RAM for. */
function open(model: Model, { spec, memory, options, companions }: Estimate): Pools & { movable: number } {
  const context = new Context(model, options);
  requireTask(spec, context);
  // A drafter's state and a window's cells are further parts of a slot, which cannot be cut.
  const splices = options.unifiedKv === false && wantsTiers(spec) && !companions.drafter && !model.facts.slidingWindow;
  const splicer = splices ? SplicingCopier.open(context, options.slots) : undefined;
  const movable = splicer ? Math.floor((SLOT_RAM * spareRam(spec, memory)) / splicer.cellBytes) : 0;
  return { spec, options, context, splicer, movable };
}

function wantsTiers({ settings }: LoadSpec): boolean {
  return settings.cacheRam !== 0 || settings.cacheDisk !== 0;
}

function requireTask({ settings }: LoadSpec, { facts, model }: Context): void {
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
