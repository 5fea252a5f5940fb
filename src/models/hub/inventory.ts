import { join } from "node:path";
import { identityOf } from "../../common/support/file-stamp.ts";
import { shardPaths } from "../gguf/shards.ts";
import { Conversions } from "../import/store.ts";
import { cachedRepositories, cachedSnapshots, namesIn, repositoryFolder } from "./cache.ts";
import { ggufModels, quantizationOf, selectCheckpoint } from "./select.ts";
import { eachCache, type Hub } from "./settings.ts";
import { indexedShards, SHARD_INDEX } from "./shard-index.ts";

/** One model on disk. */
export interface StoredModel {
  /** A repository, or the folder that was converted. */
  origin: string;
  /** Absent for a checkpoint and for an unfinished download. */
  quantization?: string;
  kind: "gguf" | "safetensors" | "converted" | "unfinished";
  path: string;
  files: string[];
  bytes: number;
}

/** The name that `-hf` or `-m` takes to serve the model, and that `engine rm` takes to remove it. */
export function storedName({ origin, quantization }: StoredModel): string {
  return quantization ? `${origin}:${quantization}` : origin;
}

/** Every downloaded or converted model, by name. */
export async function storedModels(hub: Hub): Promise<StoredModel[]> {
  const downloaded = eachCache(hub).flatMap((each) =>
    cachedRepositories(each).flatMap((name) => downloadsOf(each, name)),
  );
  const converted = (await Conversions.all()).flatMap((store) =>
    store.types().map((quantization) => {
      const path = store.model(quantization);
      return sized({ origin: store.origin, quantization, kind: "converted", path, files: [path] });
    }),
  );
  return [...downloaded, ...converted].sort((a, b) => storedName(a).localeCompare(storedName(b)));
}

/** A repository's models across all its snapshots. A model that is in several is listed once, with all its files. */
function downloadsOf(hub: Hub, origin: string): StoredModel[] {
  const byContent = new Map<string, StoredModel>();
  const add = (model: Omit<StoredModel, "bytes">, weights: string[]) => {
    const content = `${model.quantization} ${weights.map(identityOf)}`;
    const same = byContent.get(content);
    if (same) same.files.push(...model.files);
    else byContent.set(content, sized(model));
  };

  for (const { folder, paths } of cachedSnapshots(hub, origin)) {
    for (const model of ggufModels(paths)) {
      const path = join(folder, model);
      const files = shardPaths(path);
      add({ origin, quantization: quantizationOf(model), kind: "gguf", path, files }, files);
    }
    const files =
      selectCheckpoint(paths, indexedShards(join(folder, SHARD_INDEX)))?.files.map((path) => join(folder, path)) ?? [];
    const weights = files.filter((file) => file.endsWith(".safetensors"));
    if (weights.length > 0) add({ origin, kind: "safetensors", path: folder, files }, weights);
  }
  const blobs = join(repositoryFolder(hub, origin), "blobs");
  const partial = namesIn(blobs).flatMap((name) => (name.endsWith(".incomplete") ? [join(blobs, name)] : []));
  if (partial.length > 0) add({ origin, kind: "unfinished", path: blobs, files: partial }, []);
  return [...byContent.values()];
}

function sized(model: Omit<StoredModel, "bytes">): StoredModel {
  return { ...model, bytes: model.files.reduce((total, file) => total + Bun.file(file).size, 0) };
}
