const SHARD = /-(\d{5})-of-(\d{5})\.gguf$/;

/** The paths of all shards of the model that `path` belongs to. For a model in one file, that is `path` alone. */
export function shardPaths(path: string): [string, ...string[]] {
  const count = SHARD.exec(path)?.[2] ?? "1";
  const shard = (number: number) => path.replace(SHARD, `-${`${number}`.padStart(5, "0")}-of-${count}.gguf`);
  return [shard(1), ...Array.from({ length: Number(count) - 1 }, (_, index) => shard(index + 2))];
}

/** A file name without its shard number and `.gguf`. */
export function modelStem(name: string): string {
  return name.replace(SHARD, "").replace(/\.gguf$/i, "");
}
