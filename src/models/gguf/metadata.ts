/** GGUF's value types. A type's index here is its number in a file. */
// biome-ignore format: one row reads better than thirteen.
export const VALUE_TYPES = ["u8", "i8", "u16", "i16", "u32", "i32", "f32", "bool", "string", "array", "u64", "i64", "f64"] as const;

export type ScalarType = Exclude<(typeof VALUE_TYPES)[number], "array">;
export type Scalar = number | string | boolean;

/** A value with its type in the file. An array from a file is decoded when its `value` is first read. */
export type GgufValue =
  | { type: ScalarType; value: Scalar }
  | { type: "array"; of: ScalarType; length: number; readonly value: readonly Scalar[] };

/** Keys and values in the order of a file. */
export type Entries = [key: string, value: GgufValue][];

/** Builds values to write. */
export const typed = {
  u32: (value: number): GgufValue => ({ type: "u32", value }),
  i32: (value: number): GgufValue => ({ type: "i32", value }),
  f32: (value: number): GgufValue => ({ type: "f32", value }),
  bool: (value: boolean): GgufValue => ({ type: "bool", value }),
  string: (value: string): GgufValue => ({ type: "string", value }),
  array: (of: ScalarType, value: readonly Scalar[]): GgufValue => ({ type: "array", of, length: value.length, value }),
};

/** A file's keys. Each accessor gives `undefined` for a key that is absent or of another type. */
export class Metadata extends Map<string, GgufValue> {
  number(key: string): number | undefined {
    const value = this.get(key)?.value;
    return typeof value === "number" ? value : undefined;
  }

  string(key: string): string | undefined {
    const value = this.get(key)?.value;
    return typeof value === "string" ? value : undefined;
  }

  boolean(key: string): boolean | undefined {
    const value = this.get(key)?.value;
    return typeof value === "boolean" ? value : undefined;
  }

  array(key: string): readonly Scalar[] | undefined {
    const entry = this.get(key);
    return entry?.type === "array" ? entry.value : undefined;
  }

  /** An array's length, without decoding it. */
  length(key: string): number | undefined {
    const entry = this.get(key);
    return entry?.type === "array" ? entry.length : undefined;
  }
}

/** The size and the little-endian accessors of each type of fixed size. */
export const FIXED_TYPES: Record<
  Exclude<ScalarType, "string">,
  { bytes: number; read(from: Buffer, at: number): Scalar; write(to: Buffer, value: number, at: number): void }
> = {
  u8: { bytes: 1, read: (from, at) => from.readUInt8(at), write: (to, value, at) => to.writeUInt8(value, at) },
  i8: { bytes: 1, read: (from, at) => from.readInt8(at), write: (to, value, at) => to.writeInt8(value, at) },
  u16: { bytes: 2, read: (from, at) => from.readUInt16LE(at), write: (to, value, at) => to.writeUInt16LE(value, at) },
  i16: { bytes: 2, read: (from, at) => from.readInt16LE(at), write: (to, value, at) => to.writeInt16LE(value, at) },
  u32: { bytes: 4, read: (from, at) => from.readUInt32LE(at), write: (to, value, at) => to.writeUInt32LE(value, at) },
  i32: { bytes: 4, read: (from, at) => from.readInt32LE(at), write: (to, value, at) => to.writeInt32LE(value, at) },
  f32: { bytes: 4, read: (from, at) => from.readFloatLE(at), write: (to, value, at) => to.writeFloatLE(value, at) },
  f64: { bytes: 8, read: (from, at) => from.readDoubleLE(at), write: (to, value, at) => to.writeDoubleLE(value, at) },
  bool: { bytes: 1, read: (from, at) => from[at] !== 0, write: (to, value, at) => to.writeUInt8(value, at) },
  u64: {
    bytes: 8,
    read: (from, at) => Number(from.readBigUInt64LE(at)),
    write: (to, value, at) => to.writeBigUInt64LE(BigInt(value), at),
  },
  i64: {
    bytes: 8,
    read: (from, at) => Number(from.readBigInt64LE(at)),
    write: (to, value, at) => to.writeBigInt64LE(BigInt(value), at),
  },
};

/** Rounds `offset` up to where tensor data may start in a file with this metadata. */
export function aligned(offset: number, metadata: Metadata): number {
  const alignment = metadata.number("general.alignment") || 32;
  return Math.ceil(offset / alignment) * alignment;
}
