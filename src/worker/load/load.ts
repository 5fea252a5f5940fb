import type { LoadedFacts } from "../../common/inference/inference.ts";
import { Vocabulary } from "../../common/inference/vocabulary.ts";
import type { LoadSpec } from "../../common/protocol/load.ts";
import type { Loaded } from "../../common/protocol/worker.ts";
import { normalizationOf, stepsTakenOver } from "../../models/normalization.ts";
import type { Context } from "../../runtime/core/context.ts";
import { readWarnings } from "../../runtime/core/log-text.ts";
import { Model } from "../../runtime/core/model.ts";
import type { Handover } from "../cache/handover.ts";
import { weightFilesOf } from "../cache/open.ts";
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
import { assembleGenerationLoop } from "./generation-parts.ts";
import { type OpenContext, openContext } from "./open-context.ts";
import { planLoad } from "./plan.ts";
import { modelOptions, packingOf, usableLength } from "./sizing.ts";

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
export async function load(spec: LoadSpec & { selfTest: boolean }, { outbox, die }: Outlet): Promise<Running> {
  const { devices, ...planned } = await planLoad(spec, "probed");
  const { companions } = planned.plan;
  const weights = modelOptions(planned.plan, devices, companions);
  const weightFiles = weightFilesOf(planned.plan);
  const normalization = normalizationOf(spec.model.tokenizer, weights.metadataOverrides);
  // Of two overrides of one key, llama.cpp takes the first.
  const metadataOverrides = [...stepsTakenOver(normalization), ...(weights.metadataOverrides ?? [])];
  const model = Model.load(devices.core, { ...weights, metadataOverrides });
  const projector = companions.projector && loadProjector(companions.projector, model);
  const { batchSize, cells } = planned.asSet.options;
  startTokenizerThread({ model, normalization, projector, batchSize: Math.min(batchSize, cells) }, die);
  const open = openContext(model, planned);
  const { plan, context } = open;
  for (const line of readWarnings(context.facts.warnings).notable) {
    outbox.send({ type: "warning", message: `llama.cpp warns: ${line}` });
  }
  if (spec.selfTest) selfTest(context);

  const drafted = companions.drafter && new Pairing(plan, companions.drafter, model, weights).attach(context);
  const vocabulary = new Vocabulary(model.vocabulary());
  const facts = factsOf(open, devices.main.name);
  const warmPlan = await planWarmUp(plan, devices, plan.options);
  const rehearsals = {
    drafter: drafted && (() => rehearseDrafter(drafted)),
    timeDrafter: drafted && (() => timeDrafter(drafted)),
    projector: projector && facts.seesImages ? () => rehearseProjector(projector, { context, drafted }) : undefined,
  };
  const warmUp = warmPlan && new WarmUp(warmPlan, context, plan.options, plan.settings.warm !== "off", rehearsals);
  const deviceDescription = devices.main.description;
  const loaded = { plan, facts, vocabulary: vocabulary.table, deviceDescription, warmth: warmthOf(warmPlan) };
  if (facts.generates) {
    const parts = { weightFiles, drafted, projector, vocabulary, warmUp, outbox };
    return { loaded, ...(await assembleGenerationLoop(open, parts)) };
  }
  return { loaded, loop: new EmbeddingLoop(context, packingOf(plan), { warmUp, outbox }) };
}

function factsOf({ plan, context }: OpenContext, device: string): LoadedFacts {
  const { settings, companions } = plan;
  const { model } = context;
  const generates = settings.task === "generate";
  const cells = Math.min(settings.contextSize, plan.joinAbove ? Infinity : context.facts.cellsPerSlot);
  return {
    device,
    contextSize: Math.min(cells, usableLength(plan, model.facts)),
    trainedContextSize: model.facts.trainedContext,
    parallel: settings.parallel,
    generates,
    pooling: generates ? undefined : context.facts.pooling,
    embeddingSize: model.facts.embeddingSize,
    seesImages: companions.projector?.sees ?? false,
    hearsAudio: companions.projector?.hears,
    adapters: settings.adapters,
    scalesAdapters: plan.target.runtime.manifest.capabilities.includes("adapters"),
    templates: model.facts.templates,
  };
}

/** Computes a few tokens, so that a device that has stopped working fails its load and not the next request. */
function selfTest(context: Context): void {
  const tokens = [1, 2, 3, 4].slice(0, context.facts.batchSize);
  const embeds = context.facts.pooling !== undefined;
  const [numbers] = embeds ? context.embed([tokens]) : [context.logits(tokens, { rows: 1 })];
  if (numbers?.some(Number.isNaN)) throw new BrokenLogits([]);
  if (!embeds) context.trim(0, 0);
}
