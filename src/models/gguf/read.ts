import { existsSync } from "node:fs";
import { UserError } from "../../common/support/errors.ts";
import { formatBytes } from "../../common/support/units.ts";
import { Cursor } from "./cursor.ts";
import { Incomplete, openModelFile, requireGguf } from "./identify.ts";
import { aligned, Metadata } from "./metadata.ts";
import { shardPaths } from "./shards.ts";
import { isKnownTensorType, type TensorType, tensorBytes, tensorTypeOf } from "./tensor-types.ts";

export interface GgufTensor {
  name: string;
  type: TensorType;
  /** In ggml's order: the length of a row comes first. */
  shape: number[];
  /** The shard that holds the data, where it starts in that file, and its length. */
  file: string;
  offset: number;
  bytes: number;
}

export interface Gguf {
  /** Every shard, in order. */
  files: [string, ...string[]];
  metadata: Metadata;
  tensors: GgufTensor[];
}

interface ReadOptions {
  /** False leaves out the tokenizer's arrays, which are nearly all of a header. */
  vocabulary?: boolean;
}

/** Reads a model's header, given any of its shards. A file that cannot load is a `UserError` that says why. */
export async function readGguf(path: string, options: ReadOptions = {}): Promise<Gguf> {
  const named = await readShard(path, options);
  const count = named.metadata.number("split.count") ?? 1;
  if (count <= 1) return { files: [path], ...named };

  const files = shardPaths(path);
  if (files.length !== count) {
    throw new UserError(`${path} is one of ${count} shards: name them like model-00001-of-0000N.gguf, as they came`);
  }
  const missing = files.find((file) => !existsSync(file));
  if (missing) throw new Incomplete(`${missing} is missing: put all ${count} shards of the model in one folder`);
  const shards = await Promise.all(files.map((file) => (file === path ? named : readShard(file, options))));
  return { files, metadata: (shards[0] ?? named).metadata, tensors: shards.flatMap((shard) => shard.tensors) };
}

/** A tensor's bytes, whole. */
export function readTensor({ file, offset, bytes }: GgufTensor): Promise<Uint8Array<ArrayBuffer>> {
  return Bun.file(file)
    .slice(offset, offset + bytes)
    .bytes();
}

/** Reads the header of one file, whether or not its model has other shards. */
export async function readShard(path: string, { vocabulary = true }: ReadOptions): Promise<Omit<Gguf, "files">> {
  await using file = await openModelFile(path);
  const size = await requireGguf(file, path);
  const cursor = new Cursor({ path, descriptor: file.fd, size });
  cursor.skip("GGUF".length);
  const version = cursor.u32();
  if (version !== 2 && version !== 3) {
    throw new UserError(`${path} is GGUF version ${version}: only little-endian versions 2 and 3 load`);
  }
  const [tensorCount, keyCount] = [cursor.u64(), cursor.u64()];

  const metadata = new Metadata();
  for (let index = 0; index < keyCount; index++) {
    const key = cursor.name();
    if (metadata.has(key)) throw cursor.damaged();
    const value = vocabulary || !key.startsWith("tokenizer.") ? cursor.value() : cursor.scalarValue();
    if (value) metadata.set(key, value);
  }
  const listed = [];
  for (let index = 0; index < tensorCount; index++) {
    const name = cursor.name();
    const rank = cursor.u32();
    if (name === "" || rank > 4) throw cursor.damaged();
    const shape = Array.from({ length: rank }, () => cursor.u64());
    listed.push({ name, shape, type: tensorTypeOf(cursor.u32()), offset: cursor.u64() });
  }

  const data = aligned(cursor.position, metadata);
  const tensors = listed.map((tensor, index, all) => {
    const untilNext = (all[index + 1]?.offset ?? Math.max(size - data, tensor.offset)) - tensor.offset;
    const bytes = isKnownTensorType(tensor.type) ? tensorBytes(tensor.type, tensor.shape) : untilNext;
    return { ...tensor, file: path, offset: data + tensor.offset, bytes };
  });
  const needed = tensors.reduce((end, { offset, bytes }) => Math.max(end, offset + bytes), 0);
  if (needed > size) {
    throw new Incomplete(`${path} is truncated, ${formatBytes(needed - size)} short of its end: download it again`);
  }
  return { metadata, tensors };
}
