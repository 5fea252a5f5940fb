// Has the first Vulkan device compile each variant of our shaders that real models use: compile.ts RUNTIME
import { Core } from "../../src/runtime/core/core.ts";
import { Kernels } from "../../src/runtime/kernels/kernels.ts";
import { causalChunk, type Operation } from "../../src/runtime/kernels/operations.ts";
import { ALL_KERNELS, PRODUCT_TYPES } from "../../src/runtime/kernels/selection.ts";
import { DELTA_HEAD_SIZES } from "../../src/runtime/probes/kernels/delta-net.ts";
import { ZAYA_MATRIX_TYPES } from "../../src/runtime/probes/kernels/zaya-steps.ts";

const KEY_AND_VALUE_SIZES: [number, number][] = [
  [64, 64],
  [128, 128],
  [192, 128],
  [256, 256],
  [576, 512],
];

const attention = ["f16", "q8_0", "q4_0"].flatMap((type) =>
  KEY_AND_VALUE_SIZES.map(([keySize, valueSize]): Operation => {
    const chunks = [causalChunk([[0, 2048]], 1), causalChunk([[2048, 256]], 64)];
    const cache = { keyType: type, valueType: type, poolCells: 4096 };
    return { kind: "attention", heads: 8, kvHeads: 1, keySize, valueSize, ...cache, chunks };
  }),
);
const products = PRODUCT_TYPES.flatMap((type): Operation[] => [
  ...[1, 2, 10, 16, 32, 48, 64].flatMap((tokens) =>
    [1024, 4096].map((rows): Operation => ({ kind: "dense", type, width: 1024, rows, tokens })),
  ),
  // A gated product's workgroup grows as its rows get fewer.
  ...[1, 4, 16].flatMap((tokens) =>
    [256, 512, 1024].flatMap((width): Operation[] => [
      { kind: "feedForward", type, width, inner: 256, tokens },
      { kind: "feedForward", type, width, inner: 256, tokens, experts: 8, choices: 2 },
    ]),
  ),
]);
const conversions = [1, 16].flatMap((tokens): Operation[] => [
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
const deltaNets = DELTA_HEAD_SIZES.map(
  (headSize): Operation => ({ kind: "deltaNet", headSize, keyHeads: 1, valueHeads: 2, sequences: 1, tokens: 1 }),
);
const rotations = (["none", "norm", "swiglu"] as const).map(
  (before): Operation => ({ kind: "rotation", before, width: 4096, tokens: 4 }),
);
const zaya = ZAYA_MATRIX_TYPES.flatMap((type): Operation[] => [
  { kind: "zaya", tokens: 1, step: "merge", width: 2048 },
  { kind: "zaya", tokens: 1, step: "convolution", type, heads: 8, kvHeads: 2, headSize: 128, sequences: 1 },
  { kind: "zaya", tokens: 1, step: "router", type, stateSize: 256, experts: 16, carries: true },
]);

const core = new Core(process.argv[2] ?? "");
core.loadBackend("libggml-vulkan.so");
console.error(core.devices().map(({ description }) => description));
const kernels = new Kernels(core.folder);
for (const operation of [...attention, ...products, ...conversions, ...deltaNets, ...rotations, ...zaya])
  kernels.run("Vulkan0", [ALL_KERNELS], operation);
for (const operation of attention) kernels.run("Vulkan0", [{ ...ALL_KERNELS, promptAttention: false }], operation);
