import { basename } from "node:path";
import { weightFilesOf } from "../cache/open.ts";
import type { LoadedFacts } from "../inference/inference.ts";
import { Vocabulary } from "../inference/vocabulary.ts";
import type { Loaded, LoadSpec } from "../protocol/worker.ts";
import { Context } from "../runtime/core/context.ts";
import { Model } from "../runtime/core/model.ts";
import { UserError } from "../support/errors.ts";
import { rehearseDrafter, timeDrafter } from "./draft/model-drafter.ts";
import { Pairing } from "./draft/pairing.ts";
import { EmbeddingLoop } from "./embedding-loop.ts";
import { estimate } from "./estimate.ts";
import { assembleGenerationLoop } from "./generation-parts.ts";
import type { Handover } from "./handover.ts";
import { BrokenLogits, type Loop } from "./loop.ts";
import { showNativeWarnings } from "./native-warnings.ts";
import type { Outbox } from "./outbox.ts";
import { openWithKernels } from "./select-kernels.ts";
import { modelOptions, sequencesPerBatch, usableLength } from "./sizing.ts";
import { startTokenizerThread } from "./tokenizer-thread.ts";
import { loadProjector } from "./vision/choice.ts";
import { rehearseProjector } from "./vision/image-feed.ts";
import { planWarmUp, warmthOf } from "./warm-plan.ts";
import { WarmUp } from "./warm-up.ts";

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

/** Loads a spec's model, for as long as the process lives, and makes the loop that runs it. */
export async function load(given: LoadSpec & { selfTest: boolean }, { outbox, die }: Outlet): Promise<Running> {
  const devices = await openWithKernels(given, "probed");
  const { spec, memory, options, companions } = await estimate(given, devices);
  const weights = modelOptions(spec, devices, companions);
  const weightFiles = weightFilesOf(spec);
  const model = Model.load(devices.core, weights);
  const hasFirstCore = model.facts.revision === undefined;
  if (hasFirstCore) refuseNewerSettings(spec);
  const projector = companions.projector && loadProjector(companions.projector, model);
  startTokenizerThread({ model, projector, batchSize: Math.min(options.batchSize, options.cells) }, die);
  const context = new Context(model, options);
  showNativeWarnings(context);
  requireTask(spec, context);
  if (given.selfTest) selfTest(context);
  const drafted = companions.drafter && new Pairing(spec, companions.drafter, model, weights).attach(context);

  const generates = spec.settings.task === "generate";
  const vocabulary = new Vocabulary(model.vocabulary());
  const facts: LoadedFacts = {
    device: devices.main.name,
    contextSize: Math.min(context.facts.cellsPerSlot, memory.contextSize, usableLength(spec, model.facts)),
    trainedContextSize: model.facts.trainedContext,
    parallel: spec.settings.parallel,
    generates,
    pooling: generates ? undefined : context.facts.pooling,
    embeddingSize: model.facts.embeddingSize,
    seesImages: companions.projector?.sees ?? false,
    hearsAudio: companions.projector?.hears && !hasFirstCore,
    hasFirstCore,
    adapters: spec.settings.adapters,
    scalesAdapters: spec.target.runtime.manifest.capabilities.includes("adapters"),
    templates: model.facts.templates,
  };
  const plan = await planWarmUp(spec, devices, options);
  const rehearsals = {
    drafter: drafted && (() => rehearseDrafter(drafted)),
    timeDrafter: drafted && (() => timeDrafter(drafted)),
    projector: projector && facts.seesImages ? () => rehearseProjector(projector, { context, drafted }) : undefined,
  };
  const warmUp = plan && new WarmUp(plan, context, options, spec.settings.warm !== "off", rehearsals);
  const running = generates
    ? await assembleGenerationLoop({
        spec,
        weightFiles,
        context,
        drafted,
        drafterShare: companions.drafter?.share,
        projector,
        options,
        vocabulary,
        memory,
        warmUp,
        outbox,
      })
    : {
        loop: new EmbeddingLoop(context, Math.min(options.slots, sequencesPerBatch(spec.target.profile)), {
          warmUp,
          outbox,
        }),
      };
  const deviceDescription = devices.main.description;
  return {
    ...running,
    loaded: { facts, vocabulary: vocabulary.table, memory, deviceDescription, warmth: warmthOf(plan) },
  };
}

function refuseNewerSettings({ settings, target }: LoadSpec): void {
  const flag = settings.metadataOverrides ? "--override-kv" : settings.pooling === "none" && "--pooling none";
  if (flag)
    throw new UserError(`the runtime ${target.runtime.manifest.name} has no ${flag}: add it again with this engine`);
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

/** Tells a device that has stopped working from a request that upset it. */
function selfTest(context: Context): void {
  const tokens = [1, 2, 3, 4].slice(0, context.facts.batchSize);
  const embeds = context.facts.pooling !== undefined;
  const [numbers] = embeds ? context.embed([tokens]) : [context.logits(tokens, { rows: 1 })];
  if (numbers?.some(Number.isNaN)) throw new BrokenLogits([]);
  if (!embeds) context.trim(0, 0);
}
