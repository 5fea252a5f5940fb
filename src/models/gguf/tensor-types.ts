/** ggml's tensor types: the number in a file, and how many elements and bytes one block has. */
export const TENSOR_TYPES = {
  F32: { id: 0, elements: 1, bytes: 4 },
  F16: { id: 1, elements: 1, bytes: 2 },
  Q4_0: { id: 2, elements: 32, bytes: 18 },
  Q4_1: { id: 3, elements: 32, bytes: 20 },
  Q5_0: { id: 6, elements: 32, bytes: 22 },
  Q5_1: { id: 7, elements: 32, bytes: 24 },
  Q8_0: { id: 8, elements: 32, bytes: 34 },
  Q8_1: { id: 9, elements: 32, bytes: 36 },
  Q2_K: { id: 10, elements: 256, bytes: 84 },
  Q3_K: { id: 11, elements: 256, bytes: 110 },
  Q4_K: { id: 12, elements: 256, bytes: 144 },
  Q5_K: { id: 13, elements: 256, bytes: 176 },
  Q6_K: { id: 14, elements: 256, bytes: 210 },
  Q8_K: { id: 15, elements: 256, bytes: 292 },
  IQ2_XXS: { id: 16, elements: 256, bytes: 66 },
  IQ2_XS: { id: 17, elements: 256, bytes: 74 },
  IQ3_XXS: { id: 18, elements: 256, bytes: 98 },
  IQ1_S: { id: 19, elements: 256, bytes: 50 },
  IQ4_NL: { id: 20, elements: 32, bytes: 18 },
  IQ3_S: { id: 21, elements: 256, bytes: 110 },
  IQ2_S: { id: 22, elements: 256, bytes: 82 },
  IQ4_XS: { id: 23, elements: 256, bytes: 136 },
  I8: { id: 24, elements: 1, bytes: 1 },
  I16: { id: 25, elements: 1, bytes: 2 },
  I32: { id: 26, elements: 1, bytes: 4 },
  I64: { id: 27, elements: 1, bytes: 8 },
  F64: { id: 28, elements: 1, bytes: 8 },
  IQ1_M: { id: 29, elements: 256, bytes: 56 },
  BF16: { id: 30, elements: 1, bytes: 2 },
  TQ1_0: { id: 34, elements: 256, bytes: 54 },
  TQ2_0: { id: 35, elements: 256, bytes: 66 },
  MXFP4: { id: 39, elements: 32, bytes: 17 },
  NVFP4: { id: 40, elements: 64, bytes: 36 },
  Q1_0: { id: 41, elements: 128, bytes: 18 },
  Q2_0: { id: 42, elements: 64, bytes: 18 },
  F8_E4M3: { id: 43, elements: 1, bytes: 1 },
} as const;

export type KnownTensorType = keyof typeof TENSOR_TYPES;

/** A fork's own type, which another runtime may load, is named by its number. */
export type TensorType = KnownTensorType | `TYPE_${number}`;

export function isKnownTensorType(type: string): type is KnownTensorType {
  return Object.hasOwn(TENSOR_TYPES, type);
}

const BY_ID: ReadonlyMap<number, KnownTensorType> = new Map(
  Object.keys(TENSOR_TYPES)
    .filter(isKnownTensorType)
    .map((type) => [TENSOR_TYPES[type].id, type]),
);

export function tensorTypeOf(id: number): TensorType {
  return BY_ID.get(id) ?? `TYPE_${id}`;
}

const ROCMFPX_TYPES: Record<number, string> = {
  100: "Q4_0_ROCMFP4",
  101: "Q4_0_ROCMFP4_FAST",
  102: "Q6_0_ROCMFPX",
  103: "Q8_0_ROCMFPX",
  104: "Q3_0_ROCMFPX",
  107: "Q2_0_ROCMFPX",
  108: "Q4_0_ROCMI4",
};

/** Names, for a message, a tensor type that upstream llama.cpp does not have. */
export function forkTypeName(id: number): string {
  return id in ROCMFPX_TYPES ? `${id} (${ROCMFPX_TYPES[id]}, of the ROCmFPX fork)` : `${id}`;
}

export function elementCount(shape: readonly number[]): number {
  return shape.reduce((product, size) => product * size, 1);
}

/** The size of a tensor's data. `shape[0]` is the length of a row. */
export function tensorBytes(type: KnownTensorType, shape: readonly number[]): number {
  const { elements, bytes } = TENSOR_TYPES[type];
  return (elementCount(shape) / elements) * bytes;
}
