/** A tensor of weights. A dense one has one expert. */
export interface WeightShape {
  type: string;
  width: number;
  rows: number;
  experts: number;
}

/** Which of our kernels a device uses. `kernels/include/selection.h` is its twin. */
export interface Selection {
  attention: boolean;
  /** Whether long chunks take our attention shader too. If not, upstream's runs on a copy of their cells. */
  promptAttention: boolean;
  hadamard: boolean;
  zaya: boolean;
  deltaNet: boolean;
  sparseAttention: boolean;
  /** The steps of hyper-connections. */
  streams: boolean;
  /** The numbers of tokens for which a product is ours. `PROMPT_TOKENS` stands for all larger ones too. */
  denseProducts: number[];
  expertProducts: number[];
  /** The variants of tile for prompts. What is not listed gets the default for the device's maker. */
  productVariants: (WeightShape & { variant: number })[];
  attentionVariants: { keySize: number; variant: number }[];
}

export type Kernel = Exclude<keyof Selection, "productVariants" | "attentionVariants">;

/** A product with this many tokens or more is a prompt's. */
export const PROMPT_TOKENS = 129;

export const VARIANTS = [0, 1, 2, 3];

/** In place of a variant, this leaves a prompt's product to llama.cpp. */
export const UPSTREAM = VARIANTS.length;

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
  "q5_0",
  "iq2_xxs",
  "iq3_xxs",
  "iq3_s",
  "f16",
  "bf16",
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
  sparseAttention: false,
  streams: false,
  denseProducts: [],
  expertProducts: [],
  productVariants: [],
  attentionVariants: [],
};

export const ALL_KERNELS: Selection = {
  ...NO_KERNELS,
  attention: true,
  promptAttention: true,
  hadamard: true,
  zaya: true,
  deltaNet: true,
  sparseAttention: true,
  streams: true,
  denseProducts: countsBetween(1, PROMPT_TOKENS),
  expertProducts: countsBetween(1, PROMPT_TOKENS),
};
