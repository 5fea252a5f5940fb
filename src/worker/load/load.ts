import type { LoadedFacts } from "../../common/inference/inference.ts";
import { Vocabulary } from "../../common/inference/vocabulary.ts";
import type { Loaded, LoadSpec } from "../../common/protocol/worker.ts";
import type { Context } from "../../runtime/core/context.ts";
import { Model, type ModelOptions } from "../../runtime/core/model.ts";
import type { Projector } from "../../runtime/vision/projector.ts";
import type { Handover } from "../cache/handover.ts";
import { weightFilesOf } from "../cache/open.ts";
import type { WeightFile } from "../cache/weight-file.ts";
import { rehearseDrafter, timeDrafter } from "../drafters/model-drafter.ts";
import { Pairing } from "../drafters/pairing.ts";
import { EmbeddingLoop } from "../loop/embedding-loop.ts";
import { BrokenLogits, type Loop } from "../loop/loop.ts";
import type { Outbox } from "../loop/outbox.ts";
import { startTokenizerThread } from "../tokenizer-thread.ts";
import { loadProjector } from "../vision/choice.ts";
import { rehearseProjector } from "../vision/image-feed.ts";
import { planWarmUp, warmthOf } from "../warmup/warm-plan.ts";
import { WarmUp } from "../warmup/warm-up.ts";
import { type Estimate, estimate } from "./estimate.ts";
import { assembleGenerationLoop } from "./generation-parts.ts";
import { showNativeWarnings } from "./native-warnings.ts";
import { openPools, type Pools } from "./pools.ts";
import { openWithKernels, type SelectedDevices } from "./select-kernels.ts";
import { modelOptions, sequencesPerBatch, usableLength } from "./sizing.ts";

/** How a worker reaches the front. */
export interface Outlet {
  outbox: Outbox;
  die(error: unknown): void;
}

/** A loaded model. One without a prompt cache has no `handover`. */
export interface Running {
  loaded: Loaded;
  loop: Loop;
  handover?: Handover;
}

/** What outlasts a context. */
interface Weights {
  model: Model;
  options: ModelOptions;
  files: WeightFile[];
  projector?: Projector;
  devices: SelectedDevices;
  estimated: Estimate;
}

/** Loads a spec's model, for as long as the process lives, and makes the loop that runs it. */
export async function load(given: LoadSpec & { selfTest: boolean }, { outbox, die }: Outlet): Promise<Running> {
  const devices = await openWithKernels(given, "probed");
  const estimated = await estimate(given, devices);
  const { spec, companions } = estimated;
  const options = modelOptions(spec, devices, companions);
  const files = weightFilesOf(spec);
  const model = Model.load(devices.core, options);
  const projector = companions.projector && loadProjector(companions.projector, model);
  const { batchSize, cells } = estimated.options;
  startTokenizerThread({ model, projector, batchSize: Math.min(batchSize, cells) }, die);
  const pools = openPools(model, estimated);
  showNativeWarnings(pools.context);
  if (given.selfTest) selfTest(pools.context);
  return runOn(pools, { model, options, files, projector, devices, estimated }, outbox);
}

async function runOn(pools: Pools, weights: Weights, outbox: Outbox): Promise<Running> {
  const { spec, options, context, share } = pools;
  const { model, projector, devices, estimated } = weights;
  const { memory, companions } = estimated;
  const drafted = companions.drafter && new Pairing(spec, companions.drafter, model, weights.options).attach(context);
  const vocabulary = new Vocabulary(model.vocabulary());
  const facts = factsOf(pools, weights);
  const plan = await planWarmUp(spec, devices, options);
  const rehearsals = {
    drafter: drafted && (() => rehearseDrafter(drafted)),
    timeDrafter: drafted && (() => timeDrafter(drafted)),
    projector: projector && facts.seesImages ? () => rehearseProjector(projector, { context, drafted }) : undefined,
  };
  const warmUp = plan && new WarmUp(plan, context, options, spec.settings.warm !== "off", rehearsals);
  const deviceDescription = devices.main.description;
  const loaded = { facts, vocabulary: vocabulary.table, memory, deviceDescription, warmth: warmthOf(plan), share };
  if (!facts.generates) {
    const inputs = Math.min(options.slots, sequencesPerBatch(spec.target.profile));
    return { loaded, loop: new EmbeddingLoop(context, inputs, { warmUp, outbox }) };
  }

  const parts = await assembleGenerationLoop({
    ...pools,
    weightFiles: weights.files,
    drafted,
    drafterShare: companions.drafter?.share,
    projector,
    vocabulary,
    memory,
    checkpointBytes: estimated.checkpointBytes,
    warmUp,
    outbox,
  });
  return { loaded, ...parts };
}

function factsOf({ spec, context, share }: Pools, { model, devices, estimated }: Weights): LoadedFacts {
  const { memory, companions } = estimated;
  const generates = spec.settings.task === "generate";
  const cells = share ? memory.contextSize : Math.min(context.facts.cellsPerSlot, memory.contextSize);
  return {
    device: devices.main.name,
    contextSize: Math.min(cells, usableLength(spec, model.facts)),
    trainedContextSize: model.facts.trainedContext,
    parallel: spec.settings.parallel,
    generates,
    pooling: generates ? undefined : context.facts.pooling,
    embeddingSize: model.facts.embeddingSize,
    seesImages: companions.projector?.sees ?? false,
    hearsAudio: companions.projector?.hears,
    adapters: spec.settings.adapters,
    scalesAdapters: spec.target.runtime.manifest.capabilities.includes("adapters"),
    templates: model.facts.templates,
  };
}

/** Tells a device that has stopped working from a request that upset it. */
function selfTest(context: Context): void {
  const tokens = [1, 2, 3, 4].slice(0, context.facts.batchSize);
  const embeds = context.facts.pooling !== undefined;
  const [numbers] = embeds ? context.embed([tokens]) : [context.logits(tokens, { rows: 1 })];
  if (numbers?.some(Number.isNaN)) throw new BrokenLogits([]);
  if (!embeds) context.trim(0, 0);
}
