import { basename, join } from "node:path";
import { type StoredModel, storedModels, storedName } from "../../models/hub/inventory.ts";
import { chooseModel, mainModels } from "../../models/hub/select.ts";
import { eachCache, hubSettings } from "../../models/hub/settings.ts";
import { Checkpoint } from "../../models/import/checkpoint.ts";
import { readFamily } from "../../models/import/families/index.ts";
import { isFloatType } from "../../models/import/floats.ts";
import { type OllamaModel, ollamaFolders, ollamaModels } from "../../models/ollama/store.ts";
import { vet } from "../../models/ollama/vet.ts";
import { shortNameOf } from "../../models/suggested/list.ts";
import { modelNamed } from "./names.ts";
import type { CatalogEntry } from "./offer.ts";

/** The Modelfile parameters that have a flag of the same name. Ollama's context size is short, so it is left out. */
const SAMPLING = [
  "temperature",
  "top_k",
  "top_p",
  "min_p",
  "typical_p",
  "repeat_penalty",
  "repeat_last_n",
  "presence_penalty",
  "frequency_penalty",
];

/** The folders that change when a model is downloaded or removed. */
export function downloadFolders(): string[] {
  return [
    ...eachCache(hubSettings()).map(({ cache }) => cache),
    ...ollamaFolders().map((folder) => join(folder, "manifests")),
  ];
}

/** Every model that we or Ollama have downloaded, and that can be served. */
export async function downloadedModels(): Promise<CatalogEntry[]> {
  const repositories = Map.groupBy(await storedModels(hubSettings()), ({ origin }) => origin);
  const ours = await Promise.all([...repositories].map(([origin, stored]) => repositoryEntries(origin, stored)));
  const entries = ours.flat();
  const shortNames = entries.map(shortNameFor);
  // A header can take megabytes, so they are read one at a time.
  for (const model of await ollamaModels()) {
    const entry = await ollamaEntry(model);
    // A model that cannot be served gives up its name to the suggested one that was downloaded in its place.
    if (!entry.about?.unavailable || !shortNames.includes(entry.name)) entries.push(entry);
  }
  const distinct = entries.filter((entry, index) => entries.findIndex(({ name }) => name === entry.name) === index);
  return distinct.map((entry) => withShortName(entry, distinct));
}

/** A suggested model also answers to its short name, unless one of Ollama's has that name. */
function withShortName(entry: CatalogEntry, all: CatalogEntry[]): CatalogEntry {
  const short = shortNameFor(entry);
  return short && !modelNamed(all, short) ? { ...entry, aliases: [...entry.aliases, short] } : entry;
}

function shortNameFor({ source }: CatalogEntry): string | undefined {
  return "repository" in source ? shortNameOf(source.repository) : undefined;
}

/** The repository's name stands for the file that `-hf` would choose. Other quantizations get names of their own. */
async function repositoryEntries(origin: string, stored: StoredModel[]): Promise<CatalogEntry[]> {
  const entry = (name: string, repository = name) =>
    served({ name, source: { repository }, args: [], aliases: name === repository ? [] : [repository] });
  const files = stored.filter(({ kind, path }) => kind === "gguf" && mainModels([asFirstOfOne(path)]).length > 0);
  const preferred = chooseModel(files.map(({ path }) => asFirstOfOne(path)));
  if (preferred)
    return files.map((model) =>
      entry(asFirstOfOne(model.path) === preferred ? origin : storedName(model), storedName(model)),
    );

  // The cache is shared with other programs, whose checkpoints may be of any kind.
  const checkpoint = stored.find(({ kind }) => kind === "safetensors");
  const importable = checkpoint && (await readFamily(new Checkpoint(checkpoint.path, origin)).catch(() => undefined));
  const quantized = stored.filter(({ kind, quantization }) => kind === "converted" && !isFloatType(quantization));
  return importable ? [origin, ...quantized.map(storedName)].map((name) => entry(name)) : [];
}

/** Renames a first shard as if it were the only one. The inventory has already found the other shards. */
function asFirstOfOne(path: string): string {
  return basename(path).replace(/-\d{5}-of-\d{5}\.gguf$/, ".gguf");
}

async function ollamaEntry(model: OllamaModel): Promise<CatalogEntry> {
  const { name, path, projector, adapters, system, parameters } = model;
  const vetted = await vet(model);
  if (vetted.kind === "wrong") {
    return { ...served({ name, source: { path }, args: [], aliases: [] }), about: { unavailable: vetted.why } };
  }
  const args = [
    ...vetted.overrides.map((override) => `--override-kv=${override}`),
    ...(vetted.template ? [`--chat-template=${vetted.template}`] : []),
    ...SAMPLING.flatMap((key) => (typeof parameters[key] === "number" ? `--${key}=${parameters[key]}` : [])),
    ...[parameters.stop].flat().flatMap((stop) => (stop ? `--reverse-prompt=${stop}` : [])),
    ...adapters.map((adapter) => `--lora="${adapter}"`),
    ...(projector ? [`--mmproj=${projector}`] : []),
    ...(system ? [`--system-prompt=${system}`] : []),
  ];
  return served({ name, source: { path }, args, aliases: [] });
}

function served(entry: Pick<CatalogEntry, "name" | "source" | "args" | "aliases">): CatalogEntry {
  return { ...entry, folder: ".", pinned: false };
}
