import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { UserError } from "../common/support/errors.ts";
import { userPath } from "../common/support/paths.ts";
import { modelStem } from "./gguf/shards.ts";
import { cachedSpelling } from "./hub/cache.ts";
import { type FindOptions, findModel } from "./hub/find.ts";
import { formatReference, parseReference, splitQuantization } from "./hub/reference.ts";
import { chooseModel, mainModels, quantizationOf, selectFiles } from "./hub/select.ts";
import { eachCache, hubSettings } from "./hub/settings.ts";
import type { Imported, ImportRequest } from "./import/import.ts";
import { fetchDrafter } from "./suggested/drafters.ts";
import { suggestedModel } from "./suggested/list.ts";

/** What `-m` or `-hf` names. A folder or a repository may end in a quantization, such as `:Q8_0`. */
export type ModelSource = { path: string } | { repository: string };

export interface ResolvedModel {
  /** A GGUF file. */
  path: string;
  /** What to call the model when it has no alias. */
  name: string;
  /** The vision projector that came with it. */
  projector?: string;
}

export interface ResolveOptions extends Omit<FindOptions, "vet">, Pick<ImportRequest, "outlineFolder"> {
  /** False leaves out the drafter that goes with a short name. */
  drafter?: boolean;
}

/** Finds a model's GGUF file, downloading and converting it if need be. */
export function resolveModel(source: ModelSource, options: ResolveOptions = {}): Promise<ResolvedModel> {
  return "path" in source ? resolvePath(source.path, options) : resolveRepository(source.repository, options);
}

async function resolvePath(text: string, { outlineFolder }: ResolveOptions): Promise<ResolvedModel> {
  const whole = userPath(text);
  const [path, quantization] = existsSync(whole) ? [whole] : splitQuantization(whole);
  if (!existsSync(path)) {
    const hint = /^\w[\w.-]*\/[\w.:-]+$/.test(text) && !text.endsWith(".gguf") ? `, or use -hf ${text}` : "";
    throw new UserError(`${path} does not exist: check the model's path${hint}`);
  }
  if (!statSync(path).isDirectory()) {
    if (quantization) throw new UserError(`${path} is a file: drop :${quantization}, or run engine quantize on it`);
    return { path, name: modelStem(basename(path)) };
  }

  const names = readdirSync(path).filter((name) => !name.startsWith("."));
  const models = mainModels(names);
  const checkpoint = names.some((name) => name.endsWith(".safetensors"));
  if (checkpoint || (models.length === 0 && names.includes("config.json"))) {
    const files = await convert({ folder: path, origin: realpathSync(path), quantization, outlineFolder });
    return { name: basename(path), ...files };
  }
  const unambiguous = quantization ? chooseModel(names, quantization) : models.length === 1;
  const selection = unambiguous ? selectFiles(names, quantization) : undefined;
  if (selection?.format === "gguf") return { name: modelStem(selection.model), ...inFolder(path, selection) };
  if (models.length === 0) throw new UserError(`${path} holds neither a whole GGUF model nor a safetensors checkpoint`);
  throw new UserError(`${path} holds ${models.map(quantizationOf).sort().join(", ")}: name one of its GGUF files`);
}

async function resolveRepository(text: string, options: ResolveOptions): Promise<ResolvedModel> {
  const reference = parseReference(text);
  const { repository, quantization } = reference;
  async function vet(config: string): Promise<void> {
    const { Checkpoint } = await import("./import/checkpoint.ts");
    const { readFamily } = await import("./import/families/index.ts");
    const { importType } = await import("./import/import.ts");
    importType(quantization);
    await readFamily(new Checkpoint(dirname(config), repository), basename(config)).catch(async (error) => {
      throw await (await import("./hub/search.ts")).withGgufAdvice(hub, repository, error);
    });
  }
  const hub = hubSettings();
  const spellings = eachCache(hub).map((each) => cachedSpelling(each, repository));
  const origin = spellings.find((spelling) => spelling !== repository) ?? repository;
  const { folder, selection } = await findModel(hub, reference, { ...options, vet });
  const files =
    selection.format === "gguf" ? inFolder(folder, selection) : await convert({ folder, origin, quantization });
  const suggested = suggestedModel(text);
  if (suggested && options.drafter !== false) await fetchDrafter(hub, suggested, options);
  return { name: suggested?.name ?? formatReference(reference), ...files };
}

function inFolder(folder: string, { model, projector }: { model: string; projector?: string }): Imported {
  return { path: join(folder, model), projector: projector && join(folder, projector) };
}

async function convert(request: ImportRequest): Promise<Imported> {
  const { importCheckpoint } = await import("./import/import.ts");
  return importCheckpoint(request);
}
