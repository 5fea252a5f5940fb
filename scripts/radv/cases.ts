// The operations whose shaders `npm run radv` compiles.
import { causalChunk, type Operation } from "../../src/runtime/kernels/operations.ts";
import {
  ALL_KERNELS,
  NO_KERNELS,
  PRODUCT_TYPES,
  type Selection,
  VARIANTS,
} from "../../src/runtime/kernels/selection.ts";
import { DELTA_HEAD_SIZES } from "../../src/runtime/probes/kernels/delta-net.ts";
import { ZAYA_MATRIX_TYPES } from "../../src/runtime/probes/kernels/zaya-steps.ts";

export interface Case {
  /** Its row in the report. */
  label?: string;
  operation: Operation;
  selection: Selection;
}

const KEY_AND_VALUE_SIZES: [number, number][] = [
  [64, 64],
  [128, 128],
  [192, 128],
  [256, 256],
  [512, 512],
  [576, 512],
];

function attention([keySize, valueSize]: [number, number], type: string, lengths: number[]): Operation {
  const chunks = lengths.map((tokens, index) => causalChunk([[1024 * index, 1024]], tokens));
  const cache = { keyType: type, valueType: type, poolCells: 4096, latent: keySize === 576 };
  return { kind: "attention", heads: 8, kvHeads: 1, keySize, valueSize, ...cache, chunks };
}

/** Prompts' hot loops, in llama.cpp's shader and in each of our variants. */
export function reportedCases(): Case[] {
  const compared = (name: string, operation: Operation, choose: (variant: number) => Partial<Selection>): Case[] => [
    { label: `${name}, llama.cpp`, operation, selection: NO_KERNELS },
    ...VARIANTS.map((variant) => ({
      label: `${name}, variant ${variant}`,
      operation,
      selection: { ...ALL_KERNELS, ...choose(variant) },
    })),
  ];
  const products = ["q4_K", "q6_K", "q8_0", "iq4_xs", "mxfp4"].flatMap((type) =>
    [1, 8].flatMap((experts) => {
      const shape = { type, width: 1024, rows: 4096, experts };
      const operation: Operation =
        experts > 1 ? { kind: "experts", ...shape, tokens: 512, choices: 2 } : { kind: "dense", ...shape, tokens: 512 };
      return compared(`${operation.kind} ${type}`, operation, (variant) => ({
        productVariants: [{ ...shape, variant }],
      }));
    }),
  );
  const prompts = KEY_AND_VALUE_SIZES.flatMap((sizes) =>
    compared(`attention ${sizes[0]}`, attention(sizes, "f16", [256]), (variant) => ({
      attentionVariants: [{ keySize: sizes[0], variant }],
    })),
  );
  return [...products, ...prompts];
}

/** Every shader that real models use by default. */
export function defaultCases(): Case[] {
  const attentions = ["f16", "q8_0", "q4_0"].flatMap((type) =>
    KEY_AND_VALUE_SIZES.map((sizes) => attention(sizes, type, [1, 64, 100, 256])),
  );
  const products = PRODUCT_TYPES.flatMap((type): Operation[] => [
    ...[1, 2, 10, 16, 32, 48, 64, 128, 512].flatMap((tokens) =>
      [512, 4096].map((rows): Operation => ({ kind: "dense", type, width: 1024, rows, tokens })),
    ),
    // A gated product's workgroup grows as its rows get fewer.
    ...[1, 4].flatMap((tokens) =>
      [256, 512, 1024].flatMap((width): Operation[] => [
        { kind: "feedForward", type, width, inner: 256, tokens },
        { kind: "feedForward", type, width, inner: 256, tokens, experts: 8, choices: 2 },
      ]),
    ),
    ...[16, 128, 256, 512].map(
      (tokens): Operation => ({ kind: "feedForward", type, width: 256, inner: 256, tokens, experts: 8, choices: 2 }),
    ),
  ]);
  const conversions = [1, 16, 256].flatMap((tokens): Operation[] => [
    { kind: "dense", type: "q8_0", width: 1024, rows: 64, tokens, sigmoidGate: true },
    ...(["swiglu", "geglu", "swigluOai"] as const).map(
      (activation): Operation => ({
        kind: "feedForward",
        type: "q8_0",
        upType: "q4_0",
        width: 256,
        inner: 256,
        tokens,
        activation,
      }),
    ),
  ]);
  const deltaNets = DELTA_HEAD_SIZES.flatMap((headSize) =>
    [1, 64].map(
      (tokens): Operation => ({ kind: "deltaNet", headSize, keyHeads: 1, valueHeads: 2, sequences: 1, tokens }),
    ),
  );
  const rotations: Operation[] = [
    ...(["none", "norm", "swiglu"] as const).map(
      (before) => ({ kind: "rotation", before, width: 4096, tokens: 4 }) as const,
    ),
    { kind: "rotatedStore", type: "q8_0", block: 256, width: 1024, tokens: 4 },
  ];
  const zaya = ZAYA_MATRIX_TYPES.flatMap((type): Operation[] => [
    { kind: "zaya", tokens: 1, step: "merge", width: 2048 },
    { kind: "zaya", tokens: 1, step: "convolution", type, heads: 8, kvHeads: 2, headSize: 128, sequences: 1 },
    { kind: "zaya", tokens: 1, step: "router", type, stateSize: 256, experts: 16, carries: true },
  ]);
  const sparse = [256, 512].map(
    (size): Operation => ({
      kind: "sparseAttention",
      ...{ heads: size / 8, kvHeads: 1, keySize: size, valueSize: size, keyType: "f16", valueType: "f16" },
      ...{ latent: size === 512, indexer: { heads: size === 512 ? 64 : 4, headSize: 128, weighted: size === 512 } },
      ...{ budget: 18, block: 4, chunks: [[90, 90]] },
    }),
  );
  const streams = (["gated", "mixed"] as const).flatMap((connection) =>
    ["f16", "f32"].flatMap((type) =>
      [1, 16, 256].map(
        (tokens): Operation => ({
          kind: "streams",
          connection,
          type,
          width: connection === "gated" ? 2560 : 4096,
          tokens,
        }),
      ),
    ),
  );
  const all = [...attentions, ...products, ...conversions, ...deltaNets, ...sparse, ...streams, ...rotations, ...zaya];
  return [
    ...all.map((operation) => ({ operation, selection: ALL_KERNELS })),
    ...attentions.map((operation) => ({ operation, selection: { ...ALL_KERNELS, promptAttention: false } })),
  ];
}

/** In the log, this comes before a case's label, and the label comes before its shaders. */
export const CASE_MARK = "\ncase: ";
