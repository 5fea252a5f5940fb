const FLOAT_TYPES = ["F32", "F16", "BF16"] as const;
export type FloatType = (typeof FLOAT_TYPES)[number];

export function isFloatType(type: string | undefined): type is FloatType {
  return FLOAT_TYPES.some((known) => known === type);
}

/** Changes the type of a run of numbers, rounding to nearest even. */
export function convertFloats(data: ArrayBuffer, from: FloatType, to: FloatType): NodeJS.TypedArray {
  if (from === to) return new Uint8Array(data);
  const values = widen(data, from);
  if (to === "F32") return values;
  if (to === "F16") return new Float16Array(values);
  const bits = new Uint32Array(values.buffer);
  return new Uint16Array(bits.map((word) => (word + 0x7fff + ((word >>> 16) & 1)) >>> 16));
}

function widen(data: ArrayBuffer, from: FloatType): Float32Array {
  if (from === "F32") return new Float32Array(data);
  if (from === "F16") return new Float32Array(new Float16Array(data));
  return new Float32Array(new Uint32Array(new Uint16Array(data)).map((half) => half << 16).buffer);
}
