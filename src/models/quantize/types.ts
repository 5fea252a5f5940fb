/** llama.cpp's `llama_ftype` of each type that can be written. */
export const FILE_TYPES = {
  F32: 0,
  F16: 1,
  BF16: 32,
  Q8_0: 7,
  Q6_K: 18,
  Q5_K_M: 17,
  Q5_K_S: 16,
  Q5_1: 9,
  Q5_0: 8,
  Q4_K_M: 15,
  Q4_K_S: 14,
  Q4_1: 3,
  Q4_0: 2,
  IQ4_NL: 25,
  IQ4_XS: 30,
  MXFP4_MOE: 38,
  Q3_K_L: 13,
  Q3_K_M: 12,
  Q3_K_S: 11,
  IQ3_M: 27,
  IQ3_S: 26,
  IQ3_XS: 22,
  IQ3_XXS: 23,
  Q2_K: 10,
  Q2_K_S: 21,
  IQ2_M: 29,
  IQ2_S: 28,
  IQ2_XS: 20,
  IQ2_XXS: 19,
  IQ1_M: 31,
  IQ1_S: 24,
} as const;

export type QuantizationType = keyof typeof FILE_TYPES;

/** Types so small that llama.cpp will not write them without an importance matrix. */
export function needsImportance(type: QuantizationType): boolean {
  return /^(IQ[12]_|IQ3_X|Q2_K_S)/.test(type);
}

const isType = (name: string): name is QuantizationType => Object.hasOwn(FILE_TYPES, name);

/** Every type's name, from the largest to the smallest. */
export const QUANTIZATION_TYPES: QuantizationType[] = Object.keys(FILE_TYPES).filter(isType);

/** The type that `name` spells in either case, if any. */
export function quantizationType(name: string): QuantizationType | undefined {
  return QUANTIZATION_TYPES.find((type) => type === name.toUpperCase());
}
