import { openPromptStore } from "../cache/open.ts";
import type { WeightFile } from "../cache/weight-file.ts";
import type { Vocabulary } from "../inference/vocabulary.ts";
import { faultOf } from "../ipc/calls.ts";
import { type MemoryPlan, RAM } from "../models/fit.ts";
import type { LoadSpec } from "../protocol/worker.ts";
import { Adapters } from "../runtime/adapters/adapters.ts";
import type { Context, ContextOptions } from "../runtime/core/context.ts";
import type { DraftedContext } from "../runtime/draft/drafted-context.ts";
import { ForcedTokens } from "../runtime/forced/forced-tokens.ts";
import type { Projector } from "../runtime/vision/projector.ts";
import { Scheduler } from "../scheduler/scheduler.ts";
import type { RequestError } from "../support/errors.ts";
import { GiB } from "../support/units.ts";
import { Archiver } from "./archiver.ts";
import { BlockCopier } from "./block-copier.ts";
import { crowdingCheck } from "./crowding.ts";
import { openDraftPolicy } from "./draft/open-policy.ts";
import { Executor } from "./executor.ts";
import { GenerationLoop } from "./generation-loop.ts";
import { Handover } from "./handover.ts";
import type { Outbox } from "./outbox.ts";
import { PromptSpeed } from "./prompt-speed.ts";
import { ReplyPace } from "./reply-pace.ts";
import { Requests } from "./requests.ts";
import { schedulerLimits } from "./sizing.ts";
import { SlotArchive } from "./slot-archive.ts";
import { SplitSlots } from "./split-slots.ts";
import { chooseSplit, splitForAttention } from "./splits.ts";
import type { WarmUp } from "./warm-up.ts";

/** The RAM cache and the checkpoints each take this share of the RAM that the model leaves, up to this much. */
const SPARE_RAM = { share: 0.25, most: 4 * GiB };

const CHECKPOINTS = { least: 2, most: 64 };

interface Setting {
  spec: LoadSpec;
  weightFiles: WeightFile[];
  context: Context;
  drafted?: DraftedContext;
  drafterShare?: number;
  projector?: Projector;
  options: ContextOptions;
  vocabulary: Vocabulary;
  memory: MemoryPlan;
  warmUp?: WarmUp;
  outbox: Outbox;
}

/** Puts together the scheduler, the device and the caches of a model that generates. */
export async function assembleGenerationLoop(setting: Setting) {
  const { spec, weightFiles, context, drafted, projector, options, vocabulary, memory, warmUp, outbox } = setting;
  const { settings } = spec;
  const ram = memory.needs.find(({ pool }) => pool === RAM);
  const spareRam = Math.min(SPARE_RAM.most, SPARE_RAM.share * (ram ? ram.free - ram.bytes : 0));
  const limits = schedulerLimits(spec, context, options, checkpointsIn(spareRam, context, options, memory));

  const warn = (message: string) => outbox.send({ type: "warning", message });

  // Blocks go in and out through a slot that shares cells with the others.
  const store = limits.shares
    ? await openPromptStore({
        ...spec,
        weightFiles,
        ram: settings.cacheRam ?? spareRam,
        checkpointed: limits.checkpoints !== undefined,
        contextSize: context.facts.cellsPerSlot,
        warn,
      })
    : undefined;
  const speed = new PromptSpeed();
  const { recurrent, slidingWindow } = context.model.facts;
  const split = await chooseSplit(spec, context);
  const slots = split ? new SplitSlots(drafted ?? context, split) : (drafted ?? context);
  const copier = new BlockCopier(slots, { scratch: limits.slots, recurrent, window: slidingWindow > 0 });
  const archive = store && new SlotArchive(copier, store, speed);
  const refuse = (id: number, error: RequestError) => outbox.send({ type: "refused", id, fault: faultOf(error) });
  const vision = projector && { projector, context, drafted, refuse };
  const readsGrammars = spec.target.runtime.manifest.capabilities.includes("forced");
  const requests = new Requests(context.model, vocabulary, vision, {
    forcedTokens: readsGrammars ? new ForcedTokens(context.model, vocabulary) : undefined,
    onlyModelDrafts: drafted?.takesOtherDrafts === false,
  });
  const drafter = openDraftPolicy(spec, { ...setting, requests });
  const scheduler = new Scheduler(limits, { archive, history: drafter?.history });
  const executor = new Executor(slots, copier, archive, adaptersOf(spec, context));
  const archiver = store && new Archiver(scheduler, executor, store);
  const loop = new GenerationLoop({
    scheduler,
    executor,
    drafter,
    requests,
    vocabulary,
    speed,
    pace: !limits.shares || split === splitForAttention ? new ReplyPace(limits.batchSize) : undefined,
    checkCrowding: await crowdingCheck(spec, context, warn),
    archiver,
    warmUp,
    parallel: settings.parallel,
    outbox,
  });
  return { loop, handover: archive && new Handover(scheduler, executor, archive) };
}

// No checkpoint is larger than one slot's share of all the state.
function checkpointsIn(bytes: number, { model }: Context, { slots }: ContextOptions, memory: MemoryPlan): number {
  const kv = memory.uses.reduce((sum, use) => sum + use.kv, -(memory.rollbackBytes ?? 0));
  const bound = model.facts.recurrent ? kv / slots : (kv * model.facts.slidingWindow) / memory.contextSize;
  return Math.max(CHECKPOINTS.least, Math.min(CHECKPOINTS.most, Math.floor(bytes / Math.max(bound, 1))));
}

function adaptersOf({ settings, target }: LoadSpec, context: Context): Adapters | undefined {
  const scales = settings.adapters.map(({ scale }) => scale);
  const scalable = scales.length > 0 && target.runtime.manifest.capabilities.includes("adapters");
  return scalable ? new Adapters(context, scales) : undefined;
}
