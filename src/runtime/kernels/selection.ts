/** Which of our kernels a device uses. `kernels/include/selection.h` is its twin. */
export interface Selection {
  attention: boolean;
  /** Whether long chunks take our attention shader too. If not, upstream's runs on a copy of their cells. */
  promptAttention: boolean;
  hadamard: boolean;
  zaya: boolean;
  deltaNet: boolean;
  /** The numbers of tokens for which a product is ours. */
  denseProducts: number[];
  expertProducts: number[];
}

export type Kernel = keyof Selection;

export const MOST_PRODUCT_TOKENS = 128;

/** The types of weights that our products read, on Vulkan and on the CPU. */
export const PRODUCT_TYPES = [
  "q4_0",
  "q8_0",
  "q2_K",
  "q3_K",
  "q4_K",
  "q5_K",
  "q6_K",
  "q5_1",
  "iq4_nl",
  "iq4_xs",
  "mxfp4",
];
export const CPU_PRODUCT_TYPES = ["q4_0", "q8_0", "q4_K", "q6_K"];

export function countsBetween(first: number, last: number): number[] {
  return Array.from({ length: last - first + 1 }, (_, index) => first + index);
}

export const NO_KERNELS: Selection = {
  attention: false,
  promptAttention: false,
  hadamard: false,
  zaya: false,
  deltaNet: false,
  denseProducts: [],
  expertProducts: [],
};

export const ALL_KERNELS: Selection = {
  attention: true,
  promptAttention: true,
  hadamard: true,
  zaya: true,
  deltaNet: true,
  denseProducts: countsBetween(1, MOST_PRODUCT_TOKENS),
  expertProducts: countsBetween(1, MOST_PRODUCT_TOKENS),
};
