import { existsSync, realpathSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join, sep } from "node:path";
import { UserError } from "../../common/support/errors.ts";
import { identityOf } from "../../common/support/file-stamp.ts";
import { userPath } from "../../common/support/paths.ts";
import { suggestion } from "../../common/support/suggest.ts";
import { Conversions } from "../import/store.ts";
import { storedDrafterName } from "../suggested/drafters.ts";
import { suggestedModel } from "../suggested/list.ts";
import { cachedSnapshots, lockOf, namesIn, repositoryFolder } from "./cache.ts";
import { type StoredModel, storedModels, storedName } from "./inventory.ts";
import { writingAlone } from "./lock.ts";
import { splitQuantization } from "./reference.ts";
import { ggufProjectors } from "./select.ts";
import { eachCache, type Hub } from "./settings.ts";

/**
 * Removes one quantization or, with no `:QUANT`, everything stored for a repository or folder, and returns the removed
 * models. It deletes only inside the caches, so a folder that was converted keeps its own files.
 */
export async function removeModel(hub: Hub, name: string): Promise<StoredModel[]> {
  const suggested = suggestedModel(name);
  if (!suggested) return removeStored(hub, name);
  // A short name stands for a model and its drafter, as it does for a download.
  const removed = await removeStored(hub, suggested.repository);
  const drafter = storedDrafterName(suggested);
  const hasDrafter = (await storedModels(hub)).some((model) => storedName(model) === drafter);
  return drafter && hasDrafter ? [...removed, ...(await removeStored(hub, drafter))] : removed;
}

async function removeStored(hub: Hub, name: string): Promise<StoredModel[]> {
  const stored = await storedModels(hub);
  const [named, quantization] = splitQuantization(name);
  const folder = existsSync(userPath(named)) ? realpathSync(userPath(named)) : userPath(named);
  const related = stored.filter(({ origin }) => origin.toLowerCase() === named.toLowerCase() || origin === folder);
  const exact = related.filter((model) => !quantization || model.quantization === quantization);
  const doomed = exact.length > 0 ? exact : related.filter((model) => model.quantization === `UD-${quantization}`);
  if (doomed.length === 0) {
    const hint = suggestion(name, stored.map(storedName)) ?? "see engine list";
    throw new UserError(`${name} is not a downloaded or converted model: ${hint}`);
  }

  for (const [origin, models] of Map.groupBy(doomed, (model) => model.origin)) {
    const kept = related.filter((model) => model.origin === origin && !models.includes(model));
    await removeConversions(origin, models, kept);
    for (const each of eachCache(hub)) {
      const inside = ({ path }: StoredModel) => path.startsWith(repositoryFolder(each, origin) + sep);
      if (models.some(inside)) await removeDownloads(each, origin, models.filter(inside), kept.filter(inside));
    }
  }
  return doomed;
}

async function removeConversions(origin: string, models: StoredModel[], kept: StoredModel[]): Promise<void> {
  const { folder } = new Conversions(origin);
  const converted = ({ kind }: StoredModel) => kind === "converted";
  if (!models.some(converted)) return;
  const paths = kept.some(converted) ? models.filter(converted).map(({ path }) => path) : [folder];
  await writingAlone(folder, origin, () => Promise.all(paths.map((path) => rm(path, { recursive: true }))));
}

async function removeDownloads(hub: Hub, repository: string, models: StoredModel[], kept: StoredModel[]) {
  const root = repositoryFolder(hub, repository);
  const links = (pick: (paths: string[]) => string[]) =>
    cachedSnapshots(hub, repository).flatMap(({ folder, paths }) => pick(paths).map((path) => join(folder, path)));

  await writingAlone(lockOf(hub, repository), repository, async () => {
    if (models.some(({ quantization }) => !quantization)) return rm(root, { recursive: true });
    const doomed = models.flatMap(({ kind, files }) => (kind === "gguf" ? files : []));
    // The projector is removed together with the last model that could use it.
    if (!kept.some(({ kind }) => kind === "gguf")) doomed.push(...links(ggufProjectors));
    const freed = doomed.map(identityOf);
    for (const file of doomed) await rm(file);

    const used = links((paths) => paths).map(identityOf);
    for (const blob of namesIn(join(root, "blobs")).map((name) => join(root, "blobs", name))) {
      if (freed.includes(identityOf(blob)) && !used.includes(identityOf(blob))) await rm(blob, { force: true });
    }
    if (used.length === 0 && !kept.some(({ kind }) => kind === "unfinished")) await rm(root, { recursive: true });
  });
}
