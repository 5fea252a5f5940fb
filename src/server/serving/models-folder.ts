import { existsSync, lstatSync, readdirSync, realpathSync, statSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";
import { messageOf, UserError } from "../../common/support/errors.ts";
import { log } from "../../common/support/log.ts";
import { alias, withSlashes } from "../../common/system/files.ts";
import { modelStem, shardPaths } from "../../models/gguf/shards.ts";
import { isCompanion } from "../../models/hub/select.ts";
import type { ResolvedModel } from "../../models/resolve.ts";
import type { CatalogEntry } from "./offer.ts";

/** This is deep enough for publisher/model/quantization, and it ends any loop of symbolic links. */
export const MAX_DEPTH = 3;
const LATER_SHARD = /-(?!00001)\d{5}-of-\d{5}\.gguf$/i;

interface Found {
  path: string;
  projector?: string;
}

/** The GGUF files and safetensors folders under `--models`. Namesakes are told apart by their folders. */
export function scanFolder(folder: string): CatalogEntry[] {
  if (!isFolder(folder)) throw new UserError(`--models: ${folder} is not a folder`);
  const found = scan(folder, 0);

  const stems = found.map(({ path }) => modelStem(basename(path)));
  return found.map(({ path, projector }) => {
    const stem = modelStem(basename(path));
    const unique = stems.indexOf(stem) === stems.lastIndexOf(stem);
    const name = unique ? stem : withSlashes(join(relative(folder, dirname(path)), stem));
    const args = projector ? ["--mmproj", projector] : [];
    return { name, source: { path }, args, folder, aliases: [], pinned: false };
  });
}

/** Puts a downloaded model in a subfolder of its own, as links. A file that is there and is no link stays as it is. */
export async function linkInto(folder: string, { path, projector }: ResolvedModel): Promise<void> {
  const own = join(folder, modelStem(basename(path)));
  await mkdir(own, { recursive: true });
  // The first shard comes last, since the model is offered as soon as that is there.
  for (const file of [...shardPaths(path), ...(projector ? [projector] : [])].reverse()) {
    const link = join(realpathSync(own), basename(file));
    if (lstatSync(link, { throwIfNoEntry: false })?.isSymbolicLink()) await rm(link);
    if (!existsSync(link)) await alias(realpathSync(file), link);
  }
}

function scan(folder: string, depth: number): Found[] {
  const paths = children(folder);
  const files = paths.filter((path) => /\.gguf$/i.test(path) && !LATER_SHARD.test(path) && !isFolder(path));
  const projectors = files.filter((path) => /mmproj/i.test(basename(path)));
  const models = files.filter((path) => !isCompanion(basename(path)));
  if (depth > 0 && models.length === 0 && paths.some((path) => path.endsWith(".safetensors")))
    return [{ path: folder }];

  // A projector is paired with a model only in a subfolder that holds a single model.
  const projector = depth > 0 && models.length === 1 ? projectors[0] : undefined;
  const deeper = depth < MAX_DEPTH ? paths.filter(isFolder).flatMap((path) => scan(path, depth + 1)) : [];
  return [...models.map((path) => ({ path, projector })), ...deeper];
}

function children(folder: string): string[] {
  try {
    const names = readdirSync(folder).filter((name) => !name.startsWith("."));
    return names.sort().map((name) => join(folder, name));
  } catch (error) {
    log.warn(`skipping ${folder}: ${messageOf(error)}`);
    return [];
  }
}

function isFolder(path: string): boolean {
  return existsSync(path) && statSync(path).isDirectory();
}
