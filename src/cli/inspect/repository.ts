import { join } from "node:path";
import { DoesNotFit } from "../../common/support/errors.ts";
import { formatBytes } from "../../common/support/units.ts";
import { type MemoryPlan, totalOf } from "../../models/fit.ts";
import { shardPaths } from "../../models/gguf/shards.ts";
import { listRepository, type RemoteFile, request } from "../../models/hub/client.ts";
import { findModel as findDownload } from "../../models/hub/find.ts";
import { fetchOutline } from "../../models/hub/outline.ts";
import { nothingToPull } from "../../models/hub/pull.ts";
import { parseReference, type Reference } from "../../models/hub/reference.ts";
import { withGgufAdvice } from "../../models/hub/search.ts";
import { mainModels, quantizationOf, selectFiles } from "../../models/hub/select.ts";
import { type Hub, hubSettings } from "../../models/hub/settings.ts";
import { Checkpoint } from "../../models/import/checkpoint.ts";
import { readFamily } from "../../models/import/families/index.ts";
import { planMemory } from "../../server/placement/plan-memory.ts";
import { inert } from "../../tools/terminal/screen.ts";
import { columns } from "../devices/columns.ts";
import { findModel } from "../flags/chosen-model.ts";
import type { Flags } from "../flags/flag.ts";

/** A model that has room for less context than this is said not to fit. */
const LEAST_CONTEXT = 4096;

/** The output of `engine inspect -hf REPO --json`. A checkpoint has one entry, which is not sized. */
export interface RepositoryListing {
  repository: string;
  architecture: string;
  /** `name` is what `engine pull` takes. `contextSize` is absent where the model does not fit. */
  models: { name: string; format: "gguf" | "safetensors"; bytes: number; fits?: boolean; contextSize?: number }[];
}

/** Lists what a repository has, with `folder` for its headers. It gives nothing if a file on disk is meant instead. */
export async function listModelsOf(text: string, flags: Flags, folder: string): Promise<RepositoryListing | undefined> {
  const [hub, reference] = [hubSettings(), parseReference(text)];
  const onDisk = await findDownload({ ...hub, offline: true }, reference, { projector: false }).catch(() => undefined);
  if (hub.offline || (onDisk && (reference.quantization || onDisk.selection.format !== "gguf"))) return undefined;
  const remote = await listRepository(hub, reference.repository).catch((error) => {
    if (!onDisk) throw error;
  });
  if (!remote) return undefined;

  const paths = remote.files.map(({ path }) => path);
  const selection = selectFiles(paths, reference.quantization);
  if (!selection) throw nothingToPull(reference, paths);
  const filesAt = (wanted: string[]) => remote.files.filter(({ path }) => wanted.includes(path));
  if (selection.format !== "gguf") return listCheckpoint(hub, reference, filesAt(selection.files), folder);

  const { repository, quantization } = reference;
  const chosen = quantization || mainModels(paths).length === 0 ? [selection.model] : mainModels(paths);
  const sized = chosen
    .map((path) => ({ path, bytes: sizeOf(filesAt(shardPaths(path))) }))
    .sort((a, b) => a.bytes - b.bytes);
  // Quantizations differ only in their weights, so the smallest one's header stands for them all.
  const { path: smallest = selection.model, bytes: smallestBytes = 0 } = sized[0] ?? {};
  for (const shard of filesAt(shardPaths(smallest))) await fetchOutline(hub, shard, folder);
  const { facts, settings } = await findModel({ path: join(folder, smallest) }, flags, { detectTask: true });
  // The list says which files fit whole, so none may count as fitting by leaving its experts on disk.
  const plan = await planMemory({ ...settings, expertCache: 0 }).catch((error) => {
    if (!(error instanceof DoesNotFit)) throw error;
  });
  const models = sized.map(({ path, bytes }) => {
    const contextSize = plan ? contextBeside(plan, bytes - smallestBytes) : undefined;
    const isOnlyOne = selectFiles(paths, quantizationOf(path))?.files[0] === path;
    const name = `${repository}:${isOnlyOne ? quantizationOf(path) : shardPaths(path)[0].split("/").at(-1)}`;
    return { name, format: "gguf", bytes, fits: contextSize !== undefined, contextSize } as const;
  });
  return { repository, architecture: facts.architecture, models };
}

/** The context that is left of a plan when its weights grow by `extraBytes`, if that is enough to be of use. */
export function contextBeside({ contextSize, needs, uses }: MemoryPlan, extraBytes: number): number | undefined {
  // The weights are in each pool that needs at least their size: an integrated GPU's are in the host's RAM too.
  const holding = needs.filter(({ bytes }, index) => index === 0 || bytes >= totalOf(uses, "weights"));
  const shortfall = Math.max(...holding.map(({ bytes, free }) => bytes + extraBytes - free));
  if (shortfall <= 0) return contextSize;
  const left = 1024 * Math.floor((contextSize * (1 - shortfall / totalOf(uses, "kv"))) / 1024);
  return left >= LEAST_CONTEXT ? left : undefined;
}

async function listCheckpoint(
  hub: Hub,
  { repository }: Reference,
  files: RemoteFile[],
  folder: string,
): Promise<RepositoryListing> {
  for (const { path, url } of files.filter(({ path }) => path === "config.json")) {
    await Bun.write(join(folder, path), await (await request(hub, path, url, AbortSignal.timeout(30_000))).bytes());
  }
  const { config } = await readFamily(new Checkpoint(folder, repository)).catch(async (error) => {
    throw await withGgufAdvice(hub, repository, error);
  });
  const models = [{ name: repository, format: "safetensors", bytes: sizeOf(files) } as const];
  return { repository, architecture: config.architectures.join(), models };
}

function sizeOf(files: RemoteFile[]): number {
  return files.reduce((sum, { size }) => sum + size, 0);
}

/** The text that `engine inspect -hf REPO` prints. */
export function describeListing({ repository, architecture, models }: RepositoryListing): string {
  const rows = models.map(({ name, bytes, fits, contextSize }) => {
    const verdict = fits ? `fits, with a context of ${contextSize}` : "does not fit in the memory that is free";
    return [name, formatBytes(bytes), fits === undefined ? "a checkpoint, which engine pull converts" : verdict];
  });
  return inert(`${repository} (${architecture})\n\n${columns([["NAME", "SIZE", "ON THIS MACHINE"], ...rows])}`);
}
