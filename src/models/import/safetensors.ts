import { readdir } from "node:fs/promises";
import { Type } from "@sinclair/typebox";
import { isSystemError, UserError } from "../../common/support/errors.ts";
import { MiB } from "../../common/support/units.ts";
import { SHARD_INDEX } from "../hub/shard-index.ts";
import type { Checkpoint } from "./checkpoint.ts";

export interface StoredTensor {
  name: string;
  type: string;
  /** In PyTorch's order: the length of a row comes last. */
  shape: number[];
  data: Blob;
}

const Index = Type.Object({ weight_map: Type.Record(Type.String(), Type.String()) });
const Size = Type.Integer({ minimum: 0 });
const Entry = Type.Object({ dtype: Type.String(), shape: Type.Array(Size), data_offsets: Type.Tuple([Size, Size]) });

/** Every tensor of a checkpoint, sharded or not. No data is read. */
export async function readTensors(checkpoint: Checkpoint): Promise<StoredTensor[]> {
  const shards = await Promise.all((await shardNames(checkpoint)).map((name) => readShard(checkpoint, name)));
  return shards.flat();
}

async function shardNames(checkpoint: Checkpoint): Promise<string[]> {
  // As in `transformers`, a whole file wins over an index that an earlier save left behind.
  if (await checkpoint.file("model.safetensors").exists()) return ["model.safetensors"];
  const index = await checkpoint.optionalJson(SHARD_INDEX, Index);
  if (index) return [...new Set(Object.values(index.weight_map))].sort();
  const names = (await readdir(checkpoint.folder)).filter((name) => /^model.*\.safetensors$/.test(name));
  if (names.length === 0) throw checkpoint.unknown("weights that are not in model.safetensors");
  return names.sort();
}

async function readShard(checkpoint: Checkpoint, name: string): Promise<StoredTensor[]> {
  const file = checkpoint.file(name);
  const broken = (cause: string) => new UserError(`${name} of ${checkpoint.name} ${cause}`);
  if (!(await file.exists())) throw broken("is missing: copy the whole checkpoint");
  const start = Buffer.from(await file.slice(0, 32).bytes());
  if (start.includes("version https://git-lfs"))
    throw broken("is a Git LFS pointer, not the weights: run git lfs pull");

  const data = start.length < 8 ? Infinity : 8 + Number(start.readBigUInt64LE());
  const text = data > 100 * MiB ? undefined : file.slice(8, data);
  const header: unknown = await text
    ?.json()
    .catch((error) => (isSystemError(error) ? Promise.reject(error) : undefined));
  if (typeof header !== "object" || !header) throw broken("is not a safetensors file: download it again");

  return Object.entries(header)
    .filter(([key]) => key !== "__metadata__")
    .map(([key, value]) => {
      const { dtype, shape, data_offsets } = checkpoint.check(name, Entry, value);
      const [from, to] = data_offsets;
      if (data + to > file.size) throw broken("is truncated: download it again");
      return { name: key, type: dtype, shape, data: file.slice(data + from, data + to) };
    });
}
