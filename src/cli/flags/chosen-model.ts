import { existsSync } from "node:fs";
import type { DraftSettings, ModelSettings } from "../../common/inference/settings.ts";
import { UsageError, UserError } from "../../common/support/errors.ts";
import type { ModelFacts } from "../../models/facts.ts";
import type { ModelSource, ResolvedModel, ResolveOptions } from "../../models/resolve.ts";
import { taskOf, WHISPER } from "../../models/task.ts";
import { DRAFT } from "./draft.ts";
import type { Flags } from "./flag.ts";
import { warnOfIgnored } from "./foreign.ts";
import { DEVICE, SOURCE } from "./model-flags.ts";
import { flagSettings } from "./model-settings.ts";

/** A model on disk, and how to load it. */
export interface ChosenModel {
  name: string;
  facts: ModelFacts;
  settings: ModelSettings;
}

/** The one model that `MODEL_FLAGS` name, downloaded and converted if need be. */
export function chosenModel(flags: Flags): Promise<ChosenModel> {
  warnOfIgnored(flags);
  return findLanguageModel(onlySource(flags), flags);
}

/** The model of each `-m` and `-hf`, all with the same other flags. */
export async function chosenModels(flags: Flags): Promise<[ChosenModel, ...ChosenModel[]]> {
  warnOfIgnored(flags);
  const [first, ...rest] = sources(flags);
  const models: [ChosenModel, ...ChosenModel[]] = [await findLanguageModel(first, flags)];
  for (const source of rest) models.push(await findLanguageModel(source, flags));
  return models;
}

export function onlySource(flags: Flags): ModelSource {
  const [source, ...more] = sources(flags);
  if (more.length > 0) throw new UsageError("give one -m or -hf: to serve several models, use --models or --config");
  return source;
}

function sources(flags: Flags): [ModelSource, ...ModelSource[]] {
  const [first, ...rest] = [
    ...flags.all(SOURCE.path).map((path) => ({ path })),
    ...flags.all(SOURCE.repository).map((repository) => ({ repository })),
  ];
  if (!first) throw new UsageError("name a model: -m model.gguf, or -hf REPO[:QUANT] for one on Hugging Face");
  return [first, ...rest];
}

/** Makes `--hf-token` and `--offline` count for every later call to the hub. */
export function applyHubFlags(flags: Flags): void {
  const token = flags.get(SOURCE.token);
  if (token) process.env.HF_TOKEN = token;
  if (flags.get(SOURCE.offline)) process.env.HF_HUB_OFFLINE = "1";
}

/** Finds a model's files, downloading and converting them as the flags allow. */
export async function fetchModel(source: ModelSource, flags: Flags, options?: ResolveOptions): Promise<ResolvedModel> {
  applyHubFlags(flags);
  return (await import("../../models/resolve.ts")).resolveModel(source, options);
}

export async function findLanguageModel(source: ModelSource, flags: Flags): Promise<ChosenModel> {
  const model = await findModel(source, flags);
  if (model.facts.architecture === WHISPER)
    throw new UserError(`${model.name} turns speech into text: use engine serve`);
  return model;
}

interface FindOptions extends ResolveOptions {
  /** Loads an embedder or a reranker as such, going by its header, when no flag gives the task. */
  detectTask?: boolean;
}

export async function findModel(source: ModelSource, flags: Flags, options: FindOptions = {}): Promise<ChosenModel> {
  if (flags.has(DEVICE.engine)) throw new UsageError("--engine is for engine serve");
  const given = flagSettings(flags);
  requireFiles(flags, given.adapters);

  const { factsOf } = await import("../../models/facts.ts");
  const { readGguf } = await import("../../models/gguf/read.ts");
  const sees = flags.get(SOURCE.findProjector) !== false;
  const resolved = await fetchModel(source, flags, {
    ...options,
    projector: sees && !flags.has(SOURCE.projector),
    drafter: leavesDrafterOpen(given.draft),
  });
  const gguf = await readGguf(resolved.path);
  const facts = factsOf(gguf);
  const task = options.detectTask && given.task === "generate" ? taskOf(gguf) : given.task;
  if (task === "rerank") await (await import("../../server/embedding/rank-head.ts")).requireRankHead(facts.path);
  const projector = sees ? (flags.get(SOURCE.projector) ?? resolved.projector) : undefined;
  return {
    name: flags.all(SOURCE.aliases).flat()[0] ?? resolved.name,
    facts,
    settings: {
      ...given,
      task,
      path: facts.path,
      draft: await withListedDrafter(given.draft, facts.path),
      projector: projector ? { path: projector, offload: flags.get(SOURCE.offloadProjector) ?? true } : undefined,
      contextSize: given.contextSize === 0 ? facts.trainedContext || undefined : given.contextSize,
    },
  };
}

function leavesDrafterOpen(draft: DraftSettings): draft is Extract<DraftSettings, { kind: "ngram" }> {
  return draft.kind === "ngram" && !draft.alone;
}

/** Takes the drafter that `engine pull` fetched with the model, unless the flags have chosen how to draft. */
async function withListedDrafter(draft: DraftSettings, path: string): Promise<DraftSettings> {
  if (!leavesDrafterOpen(draft)) return draft;
  const { hubSettings } = await import("../../models/hub/settings.ts");
  const found = await (await import("../../models/suggested/drafters.ts")).downloadedDrafter(hubSettings(), path);
  return found ? { ...found, maxTokens: draft.maxTokens, optional: true } : draft;
}

/** Checks that the files which flags name exist, so that a mistyped path is reported before any download or load. */
function requireFiles(flags: Flags, adapters: ModelSettings["adapters"]): void {
  const single = [SOURCE.projector, DRAFT.mtp, DRAFT.dflash, DRAFT.model, DEVICE.routePolicy, DEVICE.layaModel];
  const files = [
    ...single.map((flag) => ({ name: flag.name, path: flags.get(flag) })),
    ...adapters.map(({ path }) => ({ name: SOURCE.adapters.name, path })),
  ];
  const missing = files.find(({ path }) => path !== undefined && !existsSync(path));
  if (missing) throw new UserError(`${missing.path} does not exist: check the path given to ${missing.name}`);
}
