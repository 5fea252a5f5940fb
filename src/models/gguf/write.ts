import { open, truncate } from "node:fs/promises";
import { writeAtomically } from "../../common/support/atomic.ts";
import {
  aligned,
  type Entries,
  FIXED_TYPES,
  type GgufValue,
  Metadata,
  type Scalar,
  type ScalarType,
  VALUE_TYPES,
} from "./metadata.ts";
import { type KnownTensorType, TENSOR_TYPES, tensorBytes } from "./tensor-types.ts";

export interface TensorSource {
  name: string;
  type: KnownTensorType;
  /** In ggml's order: the length of a row comes first. */
  shape: readonly number[];
  /** Gives the tensor's data when it is due to be written. Each chunk is written before the next is requested. */
  chunks(): Iterable<NodeJS.TypedArray> | AsyncIterable<NodeJS.TypedArray>;
}

/** Writes a GGUF file atomically, holding one chunk at a time. Of a repeated key, the last value counts. */
export async function writeGguf(
  path: string,
  entries: Iterable<readonly [string, GgufValue]>,
  tensors: readonly TensorSource[],
  onBytes?: (bytes: number) => void,
): Promise<void> {
  const metadata = new Metadata(entries);
  await writeAtomically(path, async (temporary) => {
    await using file = await open(temporary, "w");
    const pad = (length: number) => file.writeFile(new Uint8Array(aligned(length, metadata) - length));
    const header = encodeHeader(metadata, tensors);
    await file.writeFile(header);
    await pad(header.length);

    for (const tensor of tensors) {
      let written = 0;
      for await (const chunk of tensor.chunks()) {
        await file.writeFile(new Uint8Array(chunk.buffer, chunk.byteOffset, chunk.byteLength));
        written += chunk.byteLength;
        onBytes?.(chunk.byteLength);
      }
      const expected = tensorBytes(tensor.type, tensor.shape);
      if (written !== expected) throw new Error(`${tensor.name} gave ${written} bytes instead of ${expected}`);
      await pad(written);
    }
  });
}

/** Writes the header alone, as a sparse file of the full length whose tensor data takes no disk space. */
export async function writeGgufHeader(path: string, entries: Entries, tensors: readonly TensorSource[]): Promise<void> {
  const metadata = new Metadata(entries);
  const header = encodeHeader(metadata, tensors);
  const sizes = [header.length, ...tensors.map(({ type, shape }) => tensorBytes(type, shape))];
  await Bun.write(path, header);
  await truncate(
    path,
    sizes.reduce((sum, size) => sum + aligned(size, metadata), 0),
  );
}

function encodeHeader(metadata: Metadata, tensors: readonly TensorSource[]): Buffer {
  const parts = [Buffer.from("GGUF"), encode("u32", [3]), encode("u64", [tensors.length, metadata.size])];
  for (const [key, entry] of metadata) {
    parts.push(encode("string", [key]), encode("u32", [VALUE_TYPES.indexOf(entry.type)]));
    if (entry.type !== "array") parts.push(encode(entry.type, [entry.value]));
    else {
      parts.push(encode("u32", [VALUE_TYPES.indexOf(entry.of)]), encode("u64", [entry.length]));
      parts.push(encode(entry.of, entry.value));
    }
  }
  let offset = 0;
  for (const { name, type, shape } of tensors) {
    parts.push(encode("string", [name]), encode("u32", [shape.length]), encode("u64", shape));
    parts.push(encode("u32", [TENSOR_TYPES[type].id]), encode("u64", [offset]));
    offset += aligned(tensorBytes(type, shape), metadata);
  }
  return Buffer.concat(parts);
}

function encode(type: ScalarType, values: readonly Scalar[]): Buffer<ArrayBuffer> {
  if (type === "string") return encodeStrings(values.map(String));
  const { bytes, write } = FIXED_TYPES[type];
  const buffer = Buffer.alloc(bytes * values.length);
  for (const [index, value] of values.entries()) write(buffer, Number(value), index * bytes);
  return buffer;
}

function encodeStrings(texts: string[]): Buffer<ArrayBuffer> {
  const buffer = Buffer.alloc(texts.reduce((total, text) => total + 8 + Buffer.byteLength(text), 0));
  let at = 0;
  for (const text of texts) {
    const length = buffer.write(text, at + 8);
    buffer.writeUInt32LE(length, at);
    at += 8 + length;
  }
  return buffer;
}
