import { existsSync } from "node:fs";
import { mkdir, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { writeAtomically } from "../../common/support/atomic.ts";
import { UserError } from "../../common/support/errors.ts";
import { startProgress } from "../../common/support/progress.ts";
import { alias } from "../../common/system/files.ts";
import { lockOf, repositoryFolder, skippedProjectorMark } from "./cache.ts";
import { listRepository, type RemoteFile } from "./client.ts";
import { downloadBlob } from "./download.ts";
import { writingAlone } from "./lock.ts";
import { formatReference, type Reference } from "./reference.ts";
import { chooseModel, ggufModels, mainModels, quantizationOf, type Selection, selectFiles } from "./select.ts";
import type { Hub } from "./settings.ts";
import { indexedShards, SHARD_INDEX } from "./shard-index.ts";

/** A model in the cache. The selection's paths are relative to `folder`. */
export interface Downloaded {
  folder: string;
  selection: Selection;
}

export interface PullOptions {
  /** Checks a checkpoint's `config.json` before its weights are downloaded, and throws if it cannot be imported. */
  vet?(config: string): Promise<unknown>;
  /** False leaves the repository's projector out. */
  projector?: boolean;
  /** Called with the number of bytes downloaded so far. */
  onProgress?(done: number, total: number): void;
}

/** Brings a model in the cache up to the hub's main branch. */
export async function pullModel(hub: Hub, reference: Reference, options: PullOptions): Promise<Downloaded> {
  const { vet, projector, onProgress } = options;
  const { commit, files } = await listRepository(hub, reference.repository);
  const paths = files.map(({ path }) => path);
  const root = repositoryFolder(hub, reference.repository);
  const folder = join(root, "snapshots", commit);
  const blobOf = (file: RemoteFile) => join(root, "blobs", file.checksum);
  const fetchBlob = async (file: RemoteFile) => {
    await mkdir(join(root, "blobs"), { recursive: true });
    if (!existsSync(blobOf(file))) await downloadBlob(hub, file, blobOf(file), () => {});
    return blobOf(file);
  };

  // A checkpoint's shards can have any names, so its index is downloaded first.
  const index = chooseModel(paths, reference.quantization) ? undefined : files.find(({ path }) => path === SHARD_INDEX);
  const lock = lockOf(hub, reference.repository);
  const shards = index && indexedShards(await writingAlone(lock, reference.repository, () => fetchBlob(index)));
  const whole = selectFiles(paths, reference.quantization, shards);
  if (!whole) throw nothingToPull(reference, paths);
  const selection = projector === false ? withoutProjector(whole) : whole;
  const wanted = files.filter(({ path }) => selection.files.includes(path));
  const name = selection.format === "gguf" ? formatReference(reference) : reference.repository;

  async function downloadAll(missing: RemoteFile[]): Promise<void> {
    const total = missing.reduce((sum, { size }) => sum + size, 0);
    using progress = startProgress(`Downloading ${name}`, total);
    let done = 0;
    for (const file of missing) {
      await downloadBlob(hub, file, blobOf(file), (bytes) => {
        progress.update(done + bytes);
        onProgress?.(done + bytes, total);
      });
      done += file.size;
    }
  }

  await writingAlone(lock, name, async () => {
    await mkdir(join(root, "blobs"), { recursive: true });
    const config = wanted.find(({ path }) => path === "config.json");
    if (config && vet) await vet(await fetchBlob(config));
    const missing = wanted.filter((file) => !existsSync(blobOf(file)));
    if (missing.length > 0) await downloadAll(missing);

    const mark = skippedProjectorMark(hub, reference.repository);
    if (selection !== whole) await Bun.write(mark, "");
    // The links are made last, so that a model appears in the cache only when all its files are there.
    for (const file of wanted) await link(blobOf(file), join(folder, file.path));
    await writeAtomically(join(root, "refs/main"), (temporary) => Bun.write(temporary, commit));
    if (selection === whole) await rm(mark, { force: true });
  });
  return { folder, selection };
}

function withoutProjector(selection: Selection): Selection {
  if (selection.format !== "gguf" || !selection.projector) return selection;
  return { ...selection, projector: undefined, files: selection.files.filter((file) => file !== selection.projector) };
}

async function link(blob: string, path: string): Promise<void> {
  if (existsSync(path)) return;
  await mkdir(dirname(path), { recursive: true });
  await rm(path, { force: true });
  await alias(blob, path);
}

export function nothingToPull({ repository, quantization }: Reference, paths: string[]): UserError {
  const offered = [...new Set(mainModels(paths).map(quantizationOf))].sort();
  if (offered.length > 0)
    return new UserError(`${repository} has no ${quantization}: choose from ${offered.join(", ")}`);
  const [drafter] = ggufModels(paths);
  if (drafter)
    return new UserError(`${repository} holds only drafters: name one, as in ${repository}:${basename(drafter)}`);
  return new UserError(`${repository} has neither a GGUF file nor a safetensors checkpoint with a tokenizer`);
}
