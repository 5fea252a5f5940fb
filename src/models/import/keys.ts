import { type Entries, type GgufValue, typed } from "../gguf/metadata.ts";

/** GGUF keys in the order of the file. A bare number is written as a `u32`, and null or undefined is left out. */
export type Keys = Record<string, GgufValue | string | boolean | number | null | undefined>;

export function prefixed(prefix: string, keys: Keys): Keys {
  return Object.fromEntries(Object.entries(keys).map(([key, value]) => [`${prefix}.${key}`, value]));
}

export function entriesOf(keys: Keys): Entries {
  return Object.entries(keys).flatMap(([key, value]): Entries => {
    if (typeof value === "string") return [[key, typed.string(value)]];
    if (typeof value === "boolean") return [[key, typed.bool(value)]];
    if (typeof value === "number") return [[key, typed.u32(value)]];
    return value ? [[key, value]] : [];
  });
}
