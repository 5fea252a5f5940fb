import type { Generation, Sampled } from "../../src/common/inference/generation.ts";
import { DEFAULT_SETTINGS, type ModelSettings } from "../../src/common/inference/settings.ts";
import { Vocabulary } from "../../src/common/inference/vocabulary.ts";
import { GiB } from "../../src/common/support/units.ts";
import { readFacts } from "../../src/models/facts.ts";
import { microBatchOf } from "../../src/models/load-settings.ts";
import { Context } from "../../src/runtime/core/context.ts";
import { Core } from "../../src/runtime/core/core.ts";
import { Model } from "../../src/runtime/core/model.ts";
import { Kernels } from "../../src/runtime/kernels/kernels.ts";
import { NO_KERNELS } from "../../src/runtime/kernels/selection.ts";
import { chooseTargets } from "../../src/server/routing/targets.ts";
import { Archiver } from "../../src/worker/cache/archiver.ts";
import { RamTier } from "../../src/worker/cache/ram.ts";
import { SlotArchive } from "../../src/worker/cache/slot-archive.ts";
import { SplicingCopier } from "../../src/worker/cache/splicing-copier.ts";
import { PromptStore } from "../../src/worker/cache/store.ts";
import { chooseDrafter } from "../../src/worker/drafters/choice.ts";
import { Pairing } from "../../src/worker/drafters/pairing.ts";
import { layoutOf } from "../../src/worker/load/kv-layout.ts";
import { schedulerLimits } from "../../src/worker/load/limits.ts";
import { contextOptions } from "../../src/worker/load/sizing.ts";
import { openCheckpoints } from "../../src/worker/loop/checkpoints.ts";
import { Executor } from "../../src/worker/loop/executor.ts";
import { PromptSpeed } from "../../src/worker/loop/prompt-speed.ts";
import { Requests } from "../../src/worker/loop/requests.ts";
import { SplitSlots } from "../../src/worker/loop/split-slots.ts";
import { Scheduler } from "../../src/worker/scheduler/scheduler.ts";
import type { Draft, DraftRoom } from "../../src/worker/scheduler/types.ts";
import { syntheticModel } from "../support/synthetic-models.ts";

export const [target] = await chooseTargets({
  ...DEFAULT_SETTINGS,
  path: await syntheticModel("dense"),
  device: "cpu",
});
export const core = new Core(target.runtime.folder);
core.loadCpu();
const kernels = new Kernels(core.folder);

export async function specFor(path: string, settings: Partial<ModelSettings>) {
  return { target, settings: { ...DEFAULT_SETTINGS, path, threads: 1, ...settings }, model: await readFacts(path) };
}

/** A worker's parts on a real context, without its loop, so that a test decides each step's requests and drafts. */
export async function openRig(
  path: string,
  settings: Partial<ModelSettings>,
  { cells = 2048, rollback = 0, deltaNet = false, checkpointSlots = 0 } = {},
) {
  const spec = await specFor(path, settings);
  const drafter = await chooseDrafter(spec);
  const stack = new DisposableStack();
  const weights = { path, devices: [], mtp: drafter !== undefined && !drafter.path };
  const model = stack.use(Model.load(core, weights));
  const companions = { drafter, rollback: drafter?.maxTokens ?? rollback, checkpointSlots };
  const options = contextOptions(spec, model.facts, cells, companions);
  // The selection holds for the whole process, which runs other tests too.
  kernels.select("CPU", { ...NO_KERNELS, deltaNet, sparseAttention: deltaNet });
  const context = stack.use(new Context(model, options));
  const drafted = drafter && stack.use(stack.use(new Pairing(spec, drafter, model, weights)).attach(context));
  kernels.select("CPU", NO_KERNELS);
  const splicer = options.unifiedKv || drafted ? undefined : SplicingCopier.open(context, options.slots);
  const layout = layoutOf(spec, context, options, splicer);
  const plan = { ...spec, options, settings: { ...spec.settings, microBatchSize: microBatchOf(spec) } };
  const limits = schedulerLimits({ plan, context, layout }, checkpointSlots || 8, drafted?.options);
  const store = new PromptStore(limits.checkpoints !== undefined, new RamTier(GiB));
  const { slidingWindow } = model.facts;
  const slots = layout.split ? new SplitSlots(drafted ?? context, layout.split) : (drafted ?? context);
  const copier = layout.copier(slots);
  const archive = layout.savesBlocks ? new SlotArchive(copier, store, new PromptSpeed()) : undefined;
  const scheduler = new Scheduler(limits, { archive });
  const executor = new Executor(slots, openCheckpoints(slots, options, slidingWindow), copier, archive);
  const requests = new Requests(model, new Vocabulary(model.vocabulary()));

  function add(id: number, generation: Generation): void {
    scheduler.add({ ...requests.add(id, generation, []), dictated: undefined });
  }

  function cancel(id: number): void {
    scheduler.remove(id);
    requests.remove(id);
  }

  /** Runs one step, if there is work. */
  function step(propose: (room: DraftRoom) => Draft[]) {
    let plan = scheduler.plan();
    if (!plan) return undefined;
    if (plan.draftRoom) plan = scheduler.withDrafts(plan, propose(plan.draftRoom));
    const { picked, ...moved } = executor.run(plan, requests);
    const sampled = picked as Sampled[][];
    const picks = sampled.map((each) => ({ tokens: each.map(({ token }) => token), ended: false }));
    const advances = scheduler.commit(plan, { ...moved, picks });
    for (const { id, finished } of advances) if (finished) requests.remove(id);
    return { plan, advances: advances.map((advance) => ({ ...advance, sampled: sampled[advance.chunk] })) };
  }

  function moveCacheToRam(): void {
    const archiver = new Archiver(scheduler, executor, store, copier);
    while (archiver.saveNext());
    scheduler.eraseCache();
  }
  return {
    model,
    context,
    drafted,
    archive,
    scheduler,
    limits,
    add,
    cancel,
    step,
    moveCacheToRam,
    [Symbol.dispose]: () => stack.dispose(),
  };
}
