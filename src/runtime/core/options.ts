import { cString } from "../library.ts";

type Value = string | number | boolean;

/** Named arguments as `ffi/core/options.h` reads them. An array repeats its name; `undefined` leaves it out. */
export function encodeOptions(options: Record<string, Value | Value[] | undefined>): Uint8Array {
  const records = Object.entries(options).flatMap(([name, values]) =>
    [values ?? []].flat().map((value) => {
      const text = typeof value === "string" ? value : `${Number(value)}`;
      return `${name}=${Buffer.byteLength(text)}:${text}`;
    }),
  );
  return cString(records.join(""));
}
