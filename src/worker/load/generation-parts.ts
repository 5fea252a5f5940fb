import type { Vocabulary } from "../../common/inference/vocabulary.ts";
import { faultOf } from "../../common/ipc/calls.ts";
import type { LoadSpec } from "../../common/protocol/load.ts";
import type { RequestError } from "../../common/support/errors.ts";
import { Adapters } from "../../runtime/adapters/adapters.ts";
import type { Context } from "../../runtime/core/context.ts";
import type { DraftedContext } from "../../runtime/draft/drafted-context.ts";
import { ForcedTokens } from "../../runtime/forced/forced-tokens.ts";
import { Kernels } from "../../runtime/kernels/kernels.ts";
import type { Projector } from "../../runtime/vision/projector.ts";
import { Archiver } from "../cache/archiver.ts";
import { Handover } from "../cache/handover.ts";
import { openPromptStore } from "../cache/open.ts";
import { SlotArchive } from "../cache/slot-archive.ts";
import type { WeightFile } from "../cache/weight-file.ts";
import { openDraftPolicy } from "../drafters/open-policy.ts";
import { checkCells } from "../loop/cell-check.ts";
import { openCheckpoints } from "../loop/checkpoints.ts";
import { crowdingWarning } from "../loop/crowding.ts";
import { Executor } from "../loop/executor.ts";
import { GenerationLoop } from "../loop/generation-loop.ts";
import { IdleWork } from "../loop/idle.ts";
import { NgramReader } from "../loop/ngram-reader.ts";
import type { Outbox } from "../loop/outbox.ts";
import { PromptSpeed } from "../loop/prompt-speed.ts";
import { ReplyPace } from "../loop/reply-pace.ts";
import { Requests } from "../loop/requests.ts";
import { SplitSlots } from "../loop/split-slots.ts";
import { Scheduler } from "../scheduler/scheduler.ts";
import type { WarmUp } from "../warmup/warm-up.ts";
import { copiedCheckpoints } from "./checkpoint-room.ts";
import { schedulerLimits } from "./limits.ts";
import type { OpenContext } from "./open-context.ts";
import { needsCheckpoints, spareRam } from "./sizing.ts";

interface Parts {
  weightFiles: WeightFile[];
  drafted?: DraftedContext;
  projector?: Projector;
  vocabulary: Vocabulary;
  warmUp?: WarmUp;
  outbox: Outbox;
}

/** Puts together the scheduler, the device and the caches of a model that generates. */
export async function assembleGenerationLoop(open: OpenContext, parts: Parts) {
  const { plan, context, layout } = open;
  const { settings, options, target } = plan;
  const { weightFiles, drafted, projector, vocabulary, warmUp, outbox } = parts;
  const spare = spareRam(plan.memory);
  const needs = { conversations: layout.limits.slots, bytes: plan.checkpointBytes };
  const limits = schedulerLimits(open, options.checkpointSlots ?? copiedCheckpoints(needs, spare), drafted?.options);
  const warn = (message: string) => outbox.send({ type: "warning", message });

  const openStore = () =>
    openPromptStore({
      ...plan,
      weightFiles,
      ram: settings.cacheRam ?? spare,
      checkpointed: needsCheckpoints(context.model.facts),
      contextSize: context.facts.cellsPerSlot,
      warn,
    });
  const store = layout.savesBlocks ? await openStore() : undefined;
  const speed = new PromptSpeed();
  const slots = layout.split ? new SplitSlots(drafted ?? context, layout.split) : (drafted ?? context);
  const copier = layout.copier(slots);
  const archive = store && new SlotArchive(copier, store, speed);
  const refuse = (id: number, error: RequestError) => outbox.send({ type: "refused", id, fault: faultOf(error) });
  const vision = projector && { projector, context, drafted, refuse };
  const readsGrammars = target.runtime.manifest.capabilities.includes("forced");
  const requests = new Requests(
    context.model,
    vocabulary,
    vision,
    readsGrammars ? new ForcedTokens(context.model, vocabulary) : undefined,
  );
  const drafter = openDraftPolicy(open, { ...parts, requests });
  const scheduler = new Scheduler(limits, { archive, history: drafter?.history });
  const executor = new Executor(
    slots,
    openCheckpoints(slots, options, context.model.facts.slidingWindow),
    copier,
    archive,
    adaptersOf(plan, context),
  );
  const archiver = store && new Archiver(scheduler, executor, store, copier);
  void store?.beginnings?.preload(() => scheduler.load.running === 0);
  const idle = new IdleWork({ scheduler, archiver, warmUp, outbox, checkCells: () => checkCells(scheduler, context) });
  const pace = layout.repliesCostAPass ? new ReplyPace(limits.batchSize) : undefined;
  const crowding = layout.crowds ? crowdingWarning(target.profile.name, warn) : undefined;
  const loop = new GenerationLoop({
    scheduler,
    executor,
    drafter,
    requests,
    vocabulary,
    observers: [idle, warmUp, speed, pace, crowding, archiver].filter((observer) => observer !== undefined),
    idle,
    pace,
    archiver,
    ngrams: ngramReaderOf(plan, context),
    warmUp,
    parallel: settings.parallel,
    outbox,
  });
  return { loop, handover: archive && new Handover(scheduler, executor, archive) };
}

function ngramReaderOf({ settings }: LoadSpec, context: Context): NgramReader | undefined {
  if (!settings.lazy || !context.facts.attendsSparsely) return undefined;
  const kernels = new Kernels(context.model.core.folder);
  return new NgramReader((tokens) => kernels.readAhead(context, tokens), context.facts.batchSize);
}

function adaptersOf({ settings, target }: LoadSpec, context: Context): Adapters | undefined {
  const scales = settings.adapters.map(({ scale }) => scale);
  const scalable = scales.length > 0 && target.runtime.manifest.capabilities.includes("adapters");
  return scalable ? new Adapters(context, scales) : undefined;
}
